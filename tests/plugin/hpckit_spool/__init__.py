"""Teaches hpckit the toy scheduler `spool`."""

from hpckit.plugin import Entry

ENTRY = Entry("Spool", parts=("options", "rules"), directive_prefix="#SPOOL", own_commands=r"\$\{?SPOOL_\w+")
