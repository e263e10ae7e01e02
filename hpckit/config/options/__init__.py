"""The sections of a profile that belong to one scheduler each."""
