"""Slurm: sbatch's options, and the replies of squeue and sacct."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from hpckit.config.job import Resources
from hpckit.config.profile import Profile
from hpckit.config.units import Duration, Memory, format_indices, parse_indices
from hpckit.errors import InputError
from hpckit.plan.steps import Objection, Step
from hpckit.schedulers.base import Queue, Row, Scheduler
from hpckit.states import State

# Any other state, such as PENDING, CONFIGURING or REQUEUED, is a wait.
_STATES = {
    "RUNNING": State.RUNNING,
    "COMPLETING": State.RUNNING,
    "RESIZING": State.RUNNING,
    "SIGNALING": State.RUNNING,
    "STAGE_OUT": State.RUNNING,
    "STOPPED": State.RUNNING,
    "SUSPENDED": State.RUNNING,
    "COMPLETED": State.COMPLETED,
    "FAILED": State.FAILED,
    "BOOT_FAIL": State.FAILED,
    "LAUNCH_FAILED": State.FAILED,
    "NODE_FAIL": State.FAILED,
    "CANCELLED": State.CANCELLED,
    "REVOKED": State.CANCELLED,
    "TIMEOUT": State.TIMEOUT,
    "DEADLINE": State.TIMEOUT,
    "OUT_OF_MEMORY": State.OUT_OF_MEMORY,
    "OUT_OF_ME": State.OUT_OF_MEMORY,
    "PREEMPTED": State.PREEMPTED,
}
_TELLING_STATES = ("BOOT_FAIL", "DEADLINE", "LAUNCH_FAILED", "NODE_FAIL", "SUSPENDED", "SPECIAL_EXIT")
_ROW = re.compile(
    r"(?P<id>\d+)(?:_\[?(?P<indices>[\d,:-]+)(?:%\d+)?\]?)?\|(?P<state>[A-Z_]+)(?P<by>[^|]*)\|(?P<detail>[^|]*)"
    r"\|(?P<nodes>[^|]*)\|.*/(?P<tag>\w+/submissions/\d+/\d+)/?",
    re.ASCII,
)
_KEPT = {"-A": "account", "-p": "partition", "-q": "qos"}
_KEPT_OPTION = re.compile(r"""(?:^|\s)(-[Apq]|--(?:account|partition|qos)\b)[= ]*["']?([^\s"']+)""")
_OWN_OPTIONS = re.compile(r"(?:^|\s)(-[oeD]|--(?:out|err|chdir|workdir|open-mode)\S*?(?=[=\s]|$))")


class Slurm(Scheduler):
    name = "slurm"
    directive_prefix = "#SBATCH"
    has_srun = True
    way_in = "terminal"
    point_word = "$SLURM_ARRAY_TASK_ID"
    job_id_word = "SLURM_JOB_ID"
    notes: ClassVar[Mapping[str, State]] = {
        r"error: .*(Detected [0-9]+ oom[-_]kill event|Exceeded (job|step) memory limit|exceeded memory limit \()": (
            State.OUT_OF_MEMORY
        ),
        r"\*\*\* JOB .* DUE TO TIME LIMIT": State.TIMEOUT,
        r"\*\*\* JOB .* DUE TO PREEMPTION": State.PREEMPTED,
    }

    def objections(self, step: Step, profile: Profile) -> Iterator[Objection]:
        yield from super().objections(step, profile)
        resources = step.resources
        if profile.slurm.memory == "none" and resources.node_memory:
            key = "resources.memory" if resources.memory else "resources.memory_per_cpu"
            yield Objection(key, f"{profile.name} takes no request for memory; its own rule decides", warning=True)
        if step.array and "max_array_size" in profile.tree and step.array[-1] > profile.max_array_size:
            problem = f"{step.array[-1]} is above the highest index on {profile.name}, {profile.max_array_size}"
            yield Objection("array", problem, "use a sweep, which is split to fit; or raise max_array_size")
        for directive in step.directives.get("slurm", ()):
            if re.search(r"(^|\s)(-a|--array\b)", directive):
                yield Objection("directives.slurm", "hpckit has to know an array's indices", "use the `array` key")
            if re.search(r"(^|\s)(-W|--wait)(\s|$)", directive):
                yield Objection("directives.slurm", "--wait would keep sbatch waiting for the job", "use --follow")
            if own := _OWN_OPTIONS.search(directive):
                problem = f"{own[1]} counts only with sbatch by hand: a run has its own folder and log"
                yield Objection("directives.slurm", problem, warning=True)

    def directives(self, step: Step, profile: Profile) -> list[str]:
        resources = step.resources
        gpus = _gpu_option(step, profile)
        per_node = bool(gpus and gpus[0] != "gpus")
        options: list[tuple[str, object]] = [
            ("job-name", step.title),
            ("account", resources.account),
            ("partition", resources.partition),
            ("qos", resources.qos),
            ("time", resources.time and _time(resources.time)),
            ("nodes", resources.nodes or (1 if per_node and resources.gpus else None)),
            ("nodelist", resources.nodelist),
            ("ntasks", resources.tasks),
            ("ntasks-per-node", resources.tasks_per_node or _implied_tasks_per_node(step)),
            ("cpus-per-task", resources.cpus_per_task),
            *([gpus] if gpus else []),
            _memory_option(resources, profile),
            ("constraint", _constraint(resources, profile)),
            ("exclusive", resources.exclusive),
            ("array", step.is_array and _array(step, step.points)),
            ("requeue", step.max_requeues > 0),
            ("mail-type", ",".join(step.notify.when).upper()),
            ("mail-user", step.notify.email),
            ("output", "%x-%A_%a.out" if step.is_array else "%x-%j.out"),
        ]
        passed = step.directives.get("slurm", ())
        lines = [f"--{name}" if value is True else f"--{name}={_quote(value)}" for name, value in options if value]
        if any(re.search(r"(^|\s)(-o|--out)", directive) for directive in passed):
            lines.pop()
        return [*lines, *passed]

    def mpi_hosts(self, step: Step) -> None:
        return None

    def once_per_node(self, step: Step) -> list[str]:
        resources = step.resources
        # A count of cores is also a cap, so one that the job didn't give must not be made up.
        counted = resources.cpus_per_task and not resources.exclusive
        cpus = f"--cpus-per-task={resources.node_cpus}" if counted else "--whole"
        return ["srun", f"--ntasks={resources.nodes}", "--ntasks-per-node=1", cpus, "--kill-on-bad-exit=1"]

    def flags(self, step: Step, profile: Profile, tag: str, indices: Sequence[int] | None) -> list[str]:
        log = "0.out" if indices is None else "%a.out"
        flags = [f"--output={log}", f"--error={log}", "--open-mode=append"]
        # An SBATCH_* variable beats a directive, and a flag beats both.
        resources = step.resources
        kept = {"account": resources.account, "partition": resources.partition, "qos": resources.qos}
        flags += [f"--{name}={value}" for name, value in kept.items() if value]
        for directive in step.directives.get("slurm", ()):  # As in the script, these have the last word.
            flags += [f"--{_KEPT.get(word, word[2:])}={value}" for word, value in _KEPT_OPTION.findall(directive)]
        return flags if indices is None else [*flags, f"--array={_array(step, indices)}"]

    def parse_queue(self, reply: str) -> Queue:
        rows: dict[tuple[str, int | None], Row] = {}
        sections = re.split(r"^@(squeue|sacct) ?(\S*)\n", reply, flags=re.MULTILINE)[1:]
        silence = "" if sections else "no reply"
        for source, cluster, text in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            if source == "squeue" and "@failed" in text.split("\n"):
                silence = text.replace("@failed", "").strip().rpartition("\n")[2] or "squeue failed"
            for match in filter(None, map(_ROW.fullmatch, text.split("\n"))):
                row = _row(match, source, cluster)
                for index in _indices(match["indices"]):
                    rows[match["tag"], index] = _combined(rows.get((match["tag"], index)), row, source)
        return Queue(rows, silence)

    def cancel_target(self, job_id: str, tag: str, index: int | None) -> str:
        number, separator, cluster = job_id.partition(";")
        return job_id if index is None else f"{number}_{index}{separator}{cluster}"


def _row(match: re.Match[str], source: str, cluster: str) -> Row:
    word, detail = match["state"], match["detail"]
    state = _STATES.get(word, State.PENDING)
    reason, exit_code = "", None
    if word in _TELLING_STATES:
        reason = word.lower().replace("_", " ")
    elif match["by"].startswith(" by"):
        reason = f"cancelled by uid{match['by'][3:]}"
    elif source == "squeue" and state in (State.PENDING, State.CANCELLED) and detail != "None":
        orphaned = state is State.CANCELLED and detail == "DependencyNeverSatisfied"
        reason = "a job that it waited for didn't complete" if orphaned else detail
    if (code := re.fullmatch(r"(\d{1,3}):(\d{1,3})", detail)) and state in (State.FAILED, State.COMPLETED):
        exit_code = 128 + int(code[2]) if 0 < int(code[2]) < 32 else int(code[1])
        exit_code = exit_code or (0 if state is State.COMPLETED else None)
        if code[2] == "53":
            reason, exit_code = "Slurm could not open the job's folder or output file", None
    node = "" if match["nodes"] in ("None assigned", "n/a") else match["nodes"]
    job_id = f"{match['id']};{cluster}" if cluster else match["id"]
    return Row(state, job_id, reason, exit_code, node, ending=word in ("COMPLETING", "STAGE_OUT"))


def _combined(earlier: Row | None, row: Row, source: str) -> Row:
    """squeue is read first and is up to date. sacct lags, but knows exit codes and who cancelled."""
    if earlier is None or source == "squeue":
        return row
    if earlier.state is row.state and not row.state.active:
        return row._replace(reason=earlier.reason or row.reason)
    return earlier


def _indices(text: str | None) -> Sequence[int]:
    try:
        return parse_indices(text) if text else (0,)
    except InputError:
        return ()


def _implied_tasks_per_node(step: Step) -> int | None:
    return 1 if step.launcher != "none" and not step.resources.tasks else None


def _gpu_option(step: Step, profile: Profile) -> tuple[str, str] | None:
    resources, style = step.resources, profile.slurm.gpus
    if not resources.total_gpus or style == "none":
        return None
    # --gpus=4 may give two nodes three and one, and ranks count on an even share.
    even = (resources.nodes or 1) > 1 and (step.launcher != "none" or not resources.gpus)
    if style == "auto":
        style = "gpus" if resources.gpus and not even else "gres"
    elif style == "gpus" and even:
        style = "gpus-per-node"
    model = f"{_model(resources, profile)}:" if resources.gpu_type and profile.slurm.gpu_type == "name" else ""
    count = resources.total_gpus if style == "gpus" else resources.node_gpus
    return style, f"{'gpu:' if style == 'gres' else ''}{model}{count}"


def _model(resources: Resources, profile: Profile) -> str:
    asked = resources.gpu_type or ""
    return profile.gpu_types.get(asked) or profile.gpu_types.get(asked.lower(), asked)


def _constraint(resources: Resources, profile: Profile) -> str | None:
    if not (resources.total_gpus and resources.gpu_type and profile.slurm.gpu_type == "constraint"):
        return resources.constraint
    if not resources.constraint:
        return _model(resources, profile)
    own = f"({resources.constraint})" if "|" in resources.constraint else resources.constraint
    return f"{own}&{_model(resources, profile)}"


def _memory_option(resources: Resources, profile: Profile) -> tuple[str, Memory | None]:
    style = profile.slurm.memory
    if style == "per-cpu" and resources.memory:
        return "mem-per-cpu", Memory(-(-resources.memory.mib // resources.node_cpus))
    if style != "per-node" and resources.memory_per_cpu:
        return "mem-per-cpu", None if style == "none" else resources.memory_per_cpu
    return "mem", None if style == "none" else resources.node_memory


def _array(step: Step, indices: Sequence[int]) -> str:
    return format_indices(indices) + (f"%{step.max_parallel}" if step.max_parallel else "")


def _time(time: Duration) -> str:
    days, minutes = divmod(time.minutes, 24 * 60)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def _quote(value: object) -> str:
    """sbatch splits a directive at spaces, and takes an unquoted # for a comment even inside a word."""
    text = str(value)
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"' if re.search(r"""[\s#'"\\]""", text) else text


DIALECT = Slurm()
