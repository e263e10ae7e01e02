"""Runs jobs as Determined AI commands, through the REST API of its master."""
