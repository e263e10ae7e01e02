"""A project's code: which files count, and their frozen copy."""
