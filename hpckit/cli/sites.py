"""What `hpckit clusters add` and `hpckit clusters test` print."""

from __future__ import annotations

from argparse import Namespace

from hpckit.cli import terminal
from hpckit.errors import InputError


def add(args: Namespace) -> None:
    from hpckit.sites import surveying

    if not args.name:
        raise InputError("the new profile needs a name", "as in: hpckit clusters add lab me@login.example.edu")
    if not args.base:
        terminal.say(f"Looking around on {args.host or 'this machine'}.")
    path = surveying.add(args.name, args.host, args.jump, args.ssh_config, args.base)
    if args.json:
        terminal.print_json({"name": args.name, "path": str(path)})
    else:
        print(path.read_text(encoding="utf-8"), end="", flush=True)
    terminal.say(f"Wrote {path}. Next:\n  hpckit clusters test {args.name}\n  hpckit clusters default {args.name}")


def test(args: Namespace) -> int:
    from hpckit.sites import checking

    checks = []
    for check in checking.check(args.name, yes=args.yes):
        checks.append(check)
        if not args.json:
            fix = f"\n{'':8}{check.fix}" if check.fix else ""
            print(terminal.harmless(f"{check.result:8}{check.name}: {check.detail}{fix}"), flush=True)
    if args.json:
        terminal.print_json([{"check": c.name, "result": c.result, "detail": c.detail, "fix": c.fix} for c in checks])
    return max(check.exit_status for check in checks)
