"""Plans and scripts from the text of a job file, with no cluster."""

import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest

from hpckit import InputError
from hpckit.config.schema import yaml_reader
from hpckit.runs import planning


def plan(text, profile="scheduler: slurm", *, set=None, args=()):
    """`profile` is a built-in one's name, or the text of a profile called `site`."""
    job = yaml_reader.parse(textwrap.dedent(text).lstrip("\n"), yaml_reader.Where("job.yaml"))
    if ":" not in profile:
        return planning.plan(job, profile, set, args)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "site.yaml")
        path.write_text(textwrap.dedent(profile).lstrip("\n"), encoding="utf-8")
        return planning.plan(job, path, set, args)


def step(*args, **keys):
    (only,) = plan(*args, **keys).steps
    return only


def script(*args, **keys):
    return planning.scripts(plan(*args, **keys))


def directives(*args, **keys):
    return [line.removeprefix("#SBATCH ") for line in script(*args, **keys).split("\n") if line.startswith("#SBATCH")]


def refusal(*args, **keys):
    with pytest.raises(InputError) as caught:
        plan(*args, **keys)
    return str(caught.value)


def execute(text, shell="bash", **options):
    """Run a script by hand. Its output stays bytes, so that no line end is translated."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(text.encode())
        file.flush()
        return subprocess.run([shell, file.name], capture_output=True, **options)
