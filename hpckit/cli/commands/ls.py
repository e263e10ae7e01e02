"""List a run's files where they lie: a folder's top, or all that match a pattern."""

import time
from argparse import ArgumentParser, Namespace

from hpckit.cli import options, terminal
from hpckit.formatting import show_name, show_size
from hpckit.runs import browsing
from hpckit.runs.run import look_up, selection_of
from hpckit.transfer.listing import FILE, FOLDER, LINK, SECOND

EXAMPLES = ("hpckit ls train", "hpckit ls train checkpoints", "hpckit ls sweep '*.ckpt'", "hpckit ls sweep/4")

_KINDS = {FILE: "file", FOLDER: "folder", LINK: "link"}


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)
    text = "a folder or file, or a pattern as `fetch` takes it"
    parser.add_argument("glob", nargs="?", default="", metavar="GLOB", help=text)
    options.add_json(parser)


def run(args: Namespace) -> None:
    entries = browsing.entries(selection_of(look_up(args.run)), args.glob)
    if args.json:
        terminal.print_json(
            [
                {"name": name, "kind": _KINDS.get(e.kind, "other"), "size": e.size, "modified": e.mtime_ns / SECOND}
                for name, e in entries.items()
            ]
        )
        return
    for name, entry in entries.items():
        size = show_size(entry.size) if entry.kind == FILE else ""
        modified = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.mtime_ns / SECOND)) if entry.mtime_ns else ""
        suffix = {FOLDER: "/", LINK: f" -> {entry.link}"}.get(entry.kind, "")
        print(f"{size:>9}  {modified:16}  {show_name(name + suffix)}")
