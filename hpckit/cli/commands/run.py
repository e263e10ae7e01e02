"""Ship this folder to a cluster and queue one command, with no job file.

Several words are taken literally. A single word is shell text.
"""

import re
from argparse import ArgumentParser, Namespace

from hpckit.cli import follow, options
from hpckit.cli.commands import submit
from hpckit.errors import InputError

EXAMPLES = (
    "hpckit run --gpus 1 --time 30m --follow -- python train.py --lr 0.1",
    "hpckit run --cluster rwth --set code=false -f -- 'hostname; nvidia-smi'",
)
TAKES_REST = True


def configure(parser: ArgumentParser) -> None:
    parser.usage = "hpckit run [options] -- COMMAND..."
    options.add_annotations(parser)
    follow.add_flags(parser, new=True)


def run(args: Namespace) -> int:
    if not args.rest:
        raise InputError("there is no command to run", "put it after --, as in: hpckit run -- python train.py")
    text = " ".join(args.rest)
    named = re.search(r"([\w-]{1,40})\.(?:py|sh|R|jl)\b", text) or re.match(r"(?:\S*/)?([\w.-]{1,40})", text)
    job = {
        "name": named[1] if named else "run",
        "command": args.rest if len(args.rest) > 1 else text,
        "params": {key.removeprefix("params."): value for key, value in args.set if key.startswith("params.")},
    }
    return submit.submit(job, (), args)
