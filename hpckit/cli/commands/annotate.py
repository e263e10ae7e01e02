"""Change a run's name, tags or note. The run's folder keeps them, so other machines see them too."""

from argparse import ArgumentParser, Namespace

from hpckit.cli import options, run_tables, terminal
from hpckit.config import annotations
from hpckit.errors import InputError
from hpckit.runs import annotating
from hpckit.runs.run import Run, look_up, selection_of

EXAMPLES = ("hpckit annotate train --tag baseline --note 'goes into table 2'", "hpckit annotate k3x9 --name big-lr")


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser, default="this folder's latest")
    options.add_annotations(parser)
    text = "remove a tag"
    parser.add_argument("--untag", action="append", default=[], type=options.checked(annotations.tag), help=text)
    options.add_json(parser)


def run(args: Namespace) -> None:
    if args.name is None and args.note is None and not (args.tag or args.untag):
        raise InputError("hpckit annotate: there is nothing to change", "add --name, --tag, --untag or --note")
    selection = selection_of(look_up(args.run, prefer_here=True))
    if selection.step is not None:
        raise InputError("a name, a tag or a note belongs to a whole run", f"leave out the part: {selection.record.id}")
    changed = Run(annotating.change(selection.record, name=args.name, note=args.note, tag=args.tag, untag=args.untag))
    terminal.print_json(changed.refresh().to_json()) if args.json else run_tables.print_runs([changed.refresh()])
