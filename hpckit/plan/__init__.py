"""Turns a job's layers and a profile into complete steps that the site can run. No I/O happens here."""
