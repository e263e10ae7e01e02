"""Work with cluster profiles.

list                      every profile that hpckit can find
show [NAME]               one profile, with all that it extends
default [NAME]            print or set the cluster for jobs that name none
add NAME [[USER@]HOST]    log in, look around, and write a profile
test [NAME]               check a profile step by step, up to a tiny real job
"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import yaml

from hpckit.cli import options, terminal
from hpckit.config import clusters, schema
from hpckit.errors import InputError

EXAMPLES = (
    "hpckit clusters show rwth",
    "hpckit clusters add lab me@login.example.edu --jump gate.example.edu",
    "hpckit clusters add rwth ab123456@ --from rwth",
    "hpckit clusters test lab",
)


def configure(parser: ArgumentParser) -> None:
    actions = ("list", "show", "default", "add", "test")
    parser.add_argument("action", nargs="?", default="list", choices=actions, metavar="ACTION", help="see above")
    parser.add_argument("name", nargs="?", metavar="NAME", help="a profile's name")
    parser.add_argument("host", nargs="?", metavar="HOST", help="for add: the login host")
    parser.add_argument("--jump", action="append", default=[], metavar="H", help="for add: a jump host on the way")
    parser.add_argument("--from", dest="base", metavar="PROFILE", help="for add: only fill in your part of this one")
    parser.add_argument("--ssh-config", metavar="FILE", help="for add: an ssh_config other than your own")
    options.add_yes(parser)
    options.add_json(parser)


def run(args: Namespace) -> int:
    if args.action != "add" and (args.host or args.jump or args.base or args.ssh_config):
        raise InputError("a host, --jump, --from and --ssh-config are for `hpckit clusters add`")
    if args.action in ("add", "test"):
        from hpckit.cli import sites

        if args.action == "test":
            return sites.test(args)
        sites.add(args)
    else:
        {"list": _list, "show": _show, "default": _default}[args.action](args)
    return 0


def _list(args: Namespace) -> None:
    entries: list[dict[str, Any]] = []
    for name, path in clusters.available().items():
        entry = {"name": name, "default": name == clusters.default(), "path": str(path)}
        entry["built_in"] = clusters.is_built_in(path)
        try:
            profile = clusters.load(name)
            entries.append(entry | {"scheduler": profile.scheduler, "description": profile.description})
        except InputError as error:
            entries.append(entry | {"scheduler": None, "description": f"broken: {str(error).splitlines()[0]}"})
    if args.json:
        terminal.print_json(entries)
        return
    terminal.print_table(
        ["NAME", "SCHEDULER", "FROM", "DESCRIPTION"],
        [
            [
                e["name"] + " (default)" * e["default"],
                e["scheduler"],
                "built in" if e["built_in"] else e["path"],
                e["description"],
            ]
            for e in entries
        ],
    )


def _show(args: Namespace) -> None:
    profile = clusters.load(args.name)
    written = schema.dump(profile.tree)
    if args.json:
        terminal.print_json({"name": profile.name, **written})
        return
    written.pop("notes", None)
    lines = [" extends ".join(reversed(profile.lineage)), *profile.notes.splitlines()]
    print(
        "".join(f"# {line}".rstrip() + "\n" for line in lines) + yaml.dump(written, Dumper=_AsTyped, sort_keys=False),
        end="",
    )


def _default(args: Namespace) -> None:
    if args.name:
        clusters.set_default(args.name)
    name = clusters.load(args.name).name
    terminal.print_json({"name": name}) if args.json else print(name)


class _AsTyped(yaml.SafeDumper):
    """hpckit reads every scalar as text, so 4 and true need no quotes."""

    yaml_implicit_resolvers = {"n": yaml.SafeDumper.yaml_implicit_resolvers["~"]}  # noqa: RUF012
