"""Which folders a sweep's points share, and which of them the points have written to.

runtime/supervisor/point.sh acts on the patterns, and sharing.sh looks for the writes.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hpckit import feedback, runtime, shell
from hpckit.errors import HpckitError
from hpckit.plan.steps import Step
from hpckit.records import Record
from hpckit.transfer import globs as patterns
from hpckit.transfer import listing
from hpckit.transfer.listing import FOLDER, Listing
from hpckit.transports import Transport

_LIBRARY = shell.Program(runtime.LOGIN, "backends/files/sharing.sh")
_OUTPUT_FOLDER = re.compile(
    r"(.*[_-])?(artifacts|checkpoints?|ckpts?|experiments|figs|figures|logs?|mlruns|models|multirun|out|outputs?"
    r"|plots|predictions|results?|runs|saved|snapshots|tb|tensorboard|wandb|weights)",
    re.IGNORECASE,
)
_PLACEHOLDERS = frozenset({".gitignore", ".gitkeep", ".keep", ".placeholder"})
_MOST_ALTERNATIVES = 200  # Beyond that, braces count as a wildcard.


class Patterns(NamedTuple):
    """POSIX extended expressions for paths in the shared folder. A folder's path ends with a slash."""

    outputs: str  # What a point is to make itself.
    parents: str  # The folders that lead to that.
    nested: str  # Folders that are outputs at any depth. Empty if there are none.

    @classmethod
    def of(cls, outputs: Sequence[str]) -> "Patterns":
        own, parents, nested = [r"metrics\.json"], [], []
        for glob in _globs(outputs):
            path = re.sub(r"(/\*\*?)+/?$", "/", glob)
            anywhere = "/" not in glob.rstrip("/") or re.fullmatch(r"(\*\*/)+[^/]+/?", path)
            *folders, last = [step for step in path.split("/") if step not in ("", ".")] or ["*"]
            if not last.strip("*"):
                continue  # It would leave a point without its code.
            end = "/" if path.endswith("/") else "/?"
            if anywhere:
                own.append(_expression([last]) + end)
                nested.append(_expression([last]))
                continue
            own.append(_expression([*folders, last]) + end)
            if folders[:1] == ["**"]:
                nested.append(_expression([*folders[1:], last]))
            else:
                parents += [_expression(folders[: count + 1]) for count in range(len(folders))]
        deep = f"/({'|'.join(nested)})/$" if nested else ""
        return cls(f"^({'|'.join(own)})$", f"^({'|'.join(parents) or '/'})/$", deep)

    @classmethod
    def of_step(cls, step: Step) -> "Patterns":
        """A point's metrics are its own too. But `*.json` must not leave it without its config."""
        named = (re.sub(r"^(\./|\*\*/)+", "", glob) for glob in step.metrics)
        own = (
            glob
            for glob, name in zip(step.metrics, named, strict=True)
            if "/" in name or not patterns.has_wildcard(name)
        )
        return cls.of([*step.outputs, *own])

    def protect(self, folder: str) -> bool:
        """Whether each point has its own of this top-level folder."""
        return any(re.search(each, f"{folder}/") for each in (self.outputs, self.parents))


def warn_of_output_folders(steps: Sequence[Step], shipped: Listing) -> None:
    """Names the shipped folders that a sweep's points would share, though they look like places for results,
    and those that they wouldn't get, though they hold code."""
    if not (swept := [Patterns.of_step(step) for step in steps if step.sweep]):
        return
    contents: dict[str, set[str]] = {}
    for name, entry in shipped.items():
        top, _, below = name.partition("/")
        if below and not below.startswith("."):  # A folder with only hidden files counts as empty.
            contents.setdefault(top, set()).add("" if entry.kind == FOLDER else below.rpartition("/")[2])
    found = [
        f"{top}/"
        for top, names in sorted(contents.items())
        if _is_for_outputs(top, names) and not all(each.protect(top) for each in swept)
    ]
    code = {name.partition("/")[0] + "/" for name in shipped if "/" in name and name.endswith(".py")}
    if hidden := sorted(top for top in code if any(re.search(each.outputs, top) for each in swept)):
        feedback.warn(f"`outputs` gives each point an empty {', '.join(hidden)}, without the Python code shipped there")
    if found and any(step.sweep and step.sweep.size > 1 for step in steps):
        feedback.warn(
            f"the sweep's points share the shipped {', '.join(found)}, and overwrite each other's files there\n"
            f"  to give each point its own, add to `outputs`: [{', '.join(found)}]"
        )


def read_writes(transport: Transport, records: Sequence[Record]) -> dict[str, list[str]]:
    """By run id, some of the files in the shared folder that have changed while its points ran."""
    lines = [_LIBRARY.text()]
    for record in records:
        lines.append(f"set_workdir {shell.path(record.profile.workdir)}")
        for step in (step.name for step in record.steps if step.sweep):
            submissions = (each.number for each in record.submissions if any(b.step == step for b in each.batches))
            last = max(submissions, default=0)
            over = not any(job.state.active for job in record.jobs if job.step == step)
            lines.append(f"list_writes {record.id} {step} {last} {int(over)}")
    reply = transport.run("\n".join(lines))
    if reply.status:
        raise HpckitError(reply.stderr.strip())
    found: dict[str, list[str]] = {record.id: [] for record in records}
    for run, name in re.findall(r"^written (\w+) \./(.+)$", listing.decode(reply.stdout), re.MULTILINE):
        found.get(run, []).append(name)
    return found


def _is_for_outputs(folder: str, names: Collection[str]) -> bool:
    if any(name.endswith(".py") for name in names):
        return False
    return bool(_OUTPUT_FOLDER.fullmatch(folder)) or all(name in _PLACEHOLDERS or not name for name in names)


def _globs(outputs: Sequence[str]) -> Iterator[str]:
    for output in outputs:
        globs = patterns.expand_braces(output)
        if len(globs) > _MOST_ALTERNATIVES:
            globs = patterns.expand_braces(re.sub(r"\{-?\d+\.\.[-.\d]+\}", "[-0-9]*", output))
        yield from (glob for glob in globs if not glob.startswith(("!", "#")))


def _expression(steps: Sequence[str]) -> str:
    text = "".join("([^/]+/)*" if step == "**" else "".join(map(_token, patterns.tokens(step))) + "/" for step in steps)
    return text[:-1] if steps[-1] != "**" else text + "[^/]+"


def _token(token: str) -> str:
    if patterns.is_wild(token):
        return {"*": "[^/]*", "?": "[^/]"}.get(token) or re.sub(r"^\[!", "[^", token)
    return "\\" + token[-1] if token[-1] in r".[\()*+?{|^$" else token[-1]
