"""The backends for schedulers that are reached through a shell."""
