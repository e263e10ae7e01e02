"""Builds a job's venv. These two files are sent as one script, and need only the standard library."""
