"""Print a JSON Schema, so that an editor completes and checks job files or profiles.

An editor that uses the YAML language server finds it through a comment on the file's first line:

  # yaml-language-server: $schema=job.schema.json
"""

from argparse import ArgumentParser, Namespace

from hpckit.cli import terminal
from hpckit.config.job import JOB_FILE
from hpckit.config.profile import PROFILE

EXAMPLES = ("hpckit schema > job.schema.json", "hpckit schema profile > profile.schema.json")
_KINDS = {"job": ("hpckit job file", JOB_FILE), "profile": ("hpckit cluster profile", PROFILE)}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", default="job", choices=list(_KINDS), help="which file (default: job)")


def run(args: Namespace) -> None:
    title, section = _KINDS[args.kind]
    terminal.print_json({"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **section.json_schema()})
