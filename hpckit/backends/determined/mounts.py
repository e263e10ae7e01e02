"""What a task gets mounted: the profile's folders, the job's own, and its inputs on the agents."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from hpckit import shell
from hpckit.backends.determined.options import DeterminedOptions
from hpckit.backends.determined.paths import CONTEXT, Site, is_within, uses_project
from hpckit.config import schema
from hpckit.config.job import OVERRIDES, JobSettings, Settings
from hpckit.config.mounts import Mount
from hpckit.config.request import Request
from hpckit.config.schema.yaml_reader import Where
from hpckit.errors import InputError
from hpckit.plan import param_paths, urls
from hpckit.plan.steps import Plan, Step
from hpckit.records import Record, Submission

Section = Literal["determined.bind_mounts", "environment.bind_mounts", "inputs"]
PROFILE: Section = "determined.bind_mounts"
JOB: Section = "environment.bind_mounts"
INPUT: Section = "inputs"


class TaskMount(NamedTuple):
    place: str  # In the container.
    host: str  # Empty for an input that is copied into the run's folder, which only claims the place.
    read_only: bool
    section: Section
    written: str  # Its key in that section.
    where: Where

    @property
    def name(self) -> str:
        """In the job's folder, if it appears there."""
        return self.place.removeprefix(f"{CONTEXT}/") if self.place.startswith(f"{CONTEXT}/") else ""

    @property
    def key(self) -> str:
        return f"{self.section}.{self.written}"

    def shows(self, inner: "TaskMount") -> bool:
        """Whether this one has the same files at the inner one's place, so that neither hides anything."""
        return bool(self.host) and self.host.rstrip("/") + inner.place.removeprefix(self.place) == inner.host


def of_step(plan: Plan, step: Step, site: Site) -> list[TaskMount]:
    return of_job(plan.request, step, plan.inputs, site, step.resources.account)


def of_job(
    request: Request, settings: Settings, inputs: Mapping[str, str], site: Site, project: str | None
) -> list[TaskMount]:
    """The profile's first, and the inputs last. Some may clash."""

    def placed(section: Section, written: str, mount: Mount) -> TaskMount:
        where = mount.where or Where(request.profile.name if section == PROFILE else request.source)
        label = f"{where}: {section}.{written}"
        if not mount.host_path:
            raise InputError(f"{label}: has no host_path", "add one")
        if section == JOB and not re.match(r"/|~(/|$)|\$", mount.host_path):
            problem = f"{label}: {mount.host_path} is no full path on the agents"
            raise InputError(problem, "start it with / or ~/; what is on this machine goes under inputs")
        host, place = site.path(mount.host_path, label, project), site.path(written, label, project, CONTEXT)
        return TaskMount(place, host, mount.read_only, section, written, where)

    own = settings.environment.bind_mounts
    found = [
        placed(PROFILE, written, mount)
        # Unlike the site's profile, the request's still knows its lines.
        for written, mount in DeterminedOptions.of(request.profile).bind_mounts.items()
        if written not in own.unset and (project or not uses_project(mount.host_path))
    ]
    found += [placed(JOB, written, mount) for written, mount in own.items()]
    urls.refuse_bucket_inputs(request, inputs)
    for name, source in inputs.items():
        where = request.where_input(name)
        host = site.path(source, f"{where}: inputs.{name}", project) if is_mounted(source) else ""
        found.append(TaskMount(f"{CONTEXT}/{name}", host, False, INPUT, name, where))
    return found


def of_record(record: Record, site: Site) -> list[TaskMount]:
    """Those of a stored job's top level, which is as far as `sync` reaches."""
    request = stored_request(record, record.submissions[-1])
    job: JobSettings = schema.Section(JobSettings).build(request.merged)
    return of_job(request, job, param_paths.unswept_inputs(request), site, job.resources.account)


def stored_request(record: Record, submission: Submission) -> Request:
    source = f"run {record.id}"
    loaded = tuple(schema.load(OVERRIDES, layer, Where(source)) for layer in submission.layers)
    return Request(record.profile, loaded, tuple(submission.args), source)


def holding(pattern: str, mounts: Iterable[TaskMount]) -> TaskMount | None:
    """The mount in which a pattern for a run's files lies."""
    path = posixpath.normpath(pattern).lstrip("/")
    return next((each for each in in_effect(mounts) if each.name and is_within(path, each.name)), None)


def way_out(pattern: str, mount: TaskMount, cluster: str) -> str:
    path = mount.host.replace("$", "$$") + posixpath.normpath(pattern).lstrip("/").removeprefix(mount.name)
    flag = "" if mount.section == PROFILE else " --job FILE"
    return f"`hpckit sync {shell.quote(f'{cluster}:{path}')} .{flag}`"


def is_mounted(source: str) -> bool:
    """Whether an input is a path on the agents. The others lie in the work folder."""
    return not source.startswith(("local:", "run:"))


def in_effect(mounts: Iterable[TaskMount]) -> list[TaskMount]:
    """Docker takes one mount for each place."""
    return [each for each in {each.place: each for each in mounts}.values() if each.host]


def config(mounts: Iterable[TaskMount], site: Site) -> list[dict[str, Any]]:
    """A task's `bind_mounts`, with the one that holds the work folder."""
    found = {site.storage: (site.storage, False)}
    found |= {each.place: (each.host, each.read_only) for each in in_effect(mounts)}
    return [
        {"host_path": host, "container_path": place, **({"read_only": True} if read_only else {})}
        for place, (host, read_only) in found.items()
    ]


def linked_names(plan: Plan, site: Site) -> list[str]:
    """The links that the job's folder needs, inputs apart. Steps share that folder, and an inner mount needs none."""
    every = [each for step in plan.steps for each in in_effect(of_step(plan, step, site))]
    names = {each.name for each in every if each.name and each.section != INPUT}
    return sorted(name for name in names if not any(is_within(name, outer) for outer in names - {name}))
