"""Python function calls as runs."""
