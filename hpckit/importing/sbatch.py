"""Reads #SBATCH lines as sbatch does: the words of all lines form one command line, for getopt_long."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator

from hpckit.config.document import describe
from hpckit.importing.draft import Draft, Option

# `name:` needs a value, and `name?` may have one after `=`. The letter before a slash is the short form.
_TABLE = """
    A/account: acctg-freq: a/array: batch: bb: bbf: b/begin: D/chdir: cluster: cluster-constraint: M/clusters: comment:
    C/constraint: container: container-id: contiguous S/core-spec: cores-per-socket: cpu-freq: cpus-per-gpu:
    c/cpus-per-task: deadline: delay-boot: d/dependency: m/distribution: e/error: x/exclude: exclusive? export:
    export-file: extra: B/extra-node-info: get-user-env? gid: gpu-bind: gpu-freq: G/gpus: gpus-per-node:
    gpus-per-socket: gpus-per-task: gres: gres-flags: hint: H/hold ignore-pbs i/input: J/job-name:
    kill-on-invalid-dep: L/licenses: mail-type: mail-user: mcs-label: mem: mem-bind: mem-per-cpu: mem-per-gpu: mincpus:
    network: nice? k/no-kill? no-requeue F/nodefile: w/nodelist: N/nodes: n/ntasks: ntasks-per-core: ntasks-per-gpu:
    ntasks-per-node: ntasks-per-socket: oom-kill-step? open-mode: o/output: O/overcommit s/oversubscribe parsable
    p/partition: power: prefer: priority: profile: propagate? q/qos: Q/quiet reboot requeue reservation: resv-ports?
    segment: signal: sockets-per-node: spread-job stepmgr switches: tasks-per-node: test-only thread-spec:
    threads-per-core: t/time: time-min: tmp: tres-bind: tres-per-task: uid: use-min-nodes v/verbose W/wait
    wait-all-nodes: wckey: wrap:
"""
_ENTRIES = re.findall(r"(?:(\w)/)?([\w-]+)([:?]?)", _TABLE)
_TAKES = {name: takes for _, name, takes in _ENTRIES}
_LONG = {letter: name for letter, name, _ in _ENTRIES if letter}
# Other names for the same option. The last two are gone from today's sbatch.
_SAME = {"tasks-per-node": "ntasks-per-node", "cluster": "clusters", "workdir": "chdir", "share": "oversubscribe"}
_PIECE = re.compile(r"""\\(\S?)|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s\\"'#]+)""", re.ASCII)


def is_known(name: str) -> bool:
    return name in _TAKES


def options(lines: Iterable[tuple[int, str]], draft: Draft) -> Iterator[Option]:
    """`lines` are numbered, and hold what follows #SBATCH."""
    words = deque((word, number) for number, text in lines for word in _words(text, number, draft))
    while words:
        word, line = words.popleft()
        value: str | None
        if re.match(r"--[A-Za-z]", word):
            typed, equals, value = word[2:].partition("=")
            name, value = _full_name(typed, line, draft), value if equals else None
        elif word[:1] == "-" and word[1:2] in _LONG:
            name, value = _LONG[word[1]], word[2:] or None
            if value and not _TAKES[name]:  # Flags may be run together, as in -HQ.
                words.appendleft((f"-{value}", line))
                value = None
        else:
            raise draft.error(line, *_complaint(word))
        of_a_plugin = not is_known(name) and words and not words[0][0].startswith("-")
        if value is None and (_TAKES.get(name) == ":" or of_a_plugin):
            if not words:
                raise draft.error(line, f"--{name} has no value", "give it one, or delete it")
            value, found_on = words.popleft()
            if found_on != line:
                draft.warn(line, f"--{name} has no value, so sbatch takes {value} from line {found_on} for it")
        yield Option(name, value, line)


def spell(option: Option) -> str:
    """The option as a directive that sbatch reads back the same."""
    if option.value is None:
        return f"--{option.name}"
    escaped = re.sub(r'(["\\])', r"\\\1", option.value)
    return f'--{option.name}="{escaped}"' if re.search(r"""[\s#'"\\]""", escaped) else f"--{option.name}={escaped}"


def _words(text: str, line: int, draft: Draft) -> Iterator[str]:
    """Unlike in a shell, # starts a comment even inside a word, and a backslash doesn't protect a space."""
    position = 0
    while True:
        while text[position : position + 1] in (" ", "\t", "\v", "\f"):
            position += 1
        word = ""
        while piece := _PIECE.match(text, position):
            position = piece.end()
            word += piece[1] or piece[4] or re.sub(r"\\(.)", r"\1", piece[2] or piece[3] or "")
        if text[position : position + 1] in ('"', "'"):
            raise draft.error(line, f"the {text[position]} is never closed", "close it, or start the comment with #")
        if not word:
            return
        yield word


def _full_name(typed: str, line: int, draft: Draft) -> str:
    """An option may be cut short as long as only one fits. One that nothing fits belongs to a site's plugin."""
    if odd := next((character for character in typed if not character.isascii()), None):
        raise draft.error(line, f"--{typed} holds {describe(odd)}", "type that line again")
    if typed in _TAKES or typed in _SAME:
        return _SAME.get(typed, typed)
    fitting = sorted({_SAME.get(name, name) for name in _TAKES if name.startswith(typed)})
    if len(fitting) > 1:
        raise draft.error(line, f"--{typed} could be --{' or --'.join(fitting)}", "write it out")
    return fitting[0] if fitting else typed


def _complaint(word: str) -> tuple[str, str]:
    if word.lower() in ("hetjob", "packjob"):
        return "hpckit has no heterogeneous jobs", "use `steps` if the parts needn't run at the same time"
    if odd := next((character for character in word if not character.isascii()), None):
        return f"{word} holds {describe(odd)}", "type that line again"
    if word.startswith("-"):
        return f"sbatch has no option {word}", "correct it, or delete it"
    return f"sbatch refuses the stray word {word}", "quote a value that holds a space, and start a comment with #"
