from hpckit.cli import entry

raise SystemExit(entry())
