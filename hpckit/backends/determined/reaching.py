"""From the paths that `sync` is given to the mounts that hold them."""

import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpckit import feedback, shell
from hpckit.backends.determined import mounts
from hpckit.backends.determined.mounts import TaskMount
from hpckit.backends.determined.paths import CONTEXT, Site, is_within, uses_project
from hpckit.config.job import JobSettings
from hpckit.config.request import Request
from hpckit.config.schema import Section
from hpckit.errors import HpckitError, InputError
from hpckit.plan import param_paths
from hpckit.transfer.listing import decode
from hpckit.transports import Transport

_ANY_PROJECT = "\ue000"  # Stands for an account that wasn't given. No path in a file can hold it.

Connect = Callable[[Sequence[TaskMount]], Transport]  # To a shell with these mounts, beside that of the work folder.


class _Located(NamedTuple):
    path: str  # As the shell for files takes it, where `$$` is a dollar sign.
    mounts: tuple[TaskMount, ...] = ()  # As that shell needs them.
    read_only: tuple[TaskMount, ...] = ()  # Those below it, if it is written to.


def reach(
    request: Request, typed: Sequence[str], writing: bool, site: Site, connect: Connect
) -> tuple[Transport, list[str], dict[str, str]]:
    """The shell gets only the mounts that it needs, since Docker starts none that has a missing folder."""
    folders = _MountedFolders(request, site, writing, connect)
    located = [folders.locate(path) for path in typed]
    needed = sorted({mount for each in located for mount in each.mounts})
    transport = connect(needed)
    for each in located if writing else ():
        _check_links(each.path, [site.storage, *(mount.place for mount in needed)], transport, site)
    read_only = {mount.host: f"{mount.where}: {mount.key}" for each in located for mount in each.read_only}
    return transport, [each.path for each in located], read_only


class _MountedFolders:
    def __init__(self, request: Request, site: Site, writing: bool, connect: Connect) -> None:
        self._request, self._site, self._writing, self._connect = request, site, writing, connect
        self._job: JobSettings = Section(JobSettings).build(request.merged)
        self._cluster, self._account = request.profile.name, self._job.resources.account

    def locate(self, typed: str) -> _Located:
        site = self._site
        full = site.path(typed, self._cluster, self._account)
        ending = "/" if posixpath.basename(typed) in ("", ".", "..") else ""
        in_storage = is_within(full, site.storage)
        as_it_is = _Located(_literal(full) + ending if uses_project(typed) else typed)
        is_bare = not (re.match(r"[/~$]", typed) or re.match(r"\.\.?(/|$)", posixpath.normpath(typed)))
        if in_storage and not is_bare:
            return as_it_is
        known = self._mounts(self._account or self._project_in(full))
        place = site.path(typed, self._cluster, self._account, CONTEXT) if is_bare else full
        by_host = _innermost([each for each in known if is_within(full, each.host)], lambda each: each.host)
        named = _innermost([each for each in known if is_within(place, each.place)], lambda each: each.place)
        if not named:
            if not (in_storage or by_host):
                raise self._outside(full)
            return as_it_is if in_storage or not by_host else self._in(by_host, full, ending, known)
        rest = place.removeprefix(named.place)
        host = named.host + rest
        at_home = self._home_entry(named.name) if in_storage and host != full else "none"
        if at_home == "own":
            if _ANY_PROJECT in host:  # Without an account, a job wouldn't have the mount either.
                feedback.warn(f"{typed} is taken as {full}; with --account it could mean the mount {named.name}")
                return as_it_is
            raise self._ambiguous(typed, full, host)
        if _ANY_PROJECT in host:
            problem = f"the mount {named.written} on {self._cluster} is {_shown(named.host)}, and no account is named"
            fix = f"for the mount, write {shell.quote(f'{self._cluster}:{typed}')} and add --account NAME"
            if in_storage and at_home == "none":
                own = f"{self._cluster}:~/{posixpath.normpath(typed)}{ending}"
                fix += f"; for a folder in your home, write {shell.quote(own)}"
            raise InputError(problem, fix)
        if by_host and not is_bare and host != full:
            raise self._ambiguous(typed, by_host.place + full.removeprefix(by_host.host), host)
        if not (rest or ending or self._writing):  # It has to arrive under the name that was typed.
            return _Located(_literal(place), (named,))
        return self._in(named, host, ending, known)

    def _in(self, mount: TaskMount, path: str, ending: str, known: Sequence[TaskMount]) -> _Located:
        """Each is mounted at its host path, so that messages name that, and absolute links in it hold."""
        inner = [each for each in known if each.read_only and is_within(each.host, mount.host) and each != mount]
        guarded = [each for each in inner if self._writing and each.host != mount.host]
        for each in [mount, *(each for each in guarded if is_within(path, each.host))]:
            if self._writing and each.read_only:
                problem = f"{each.where}: {each.key} is read-only, so nothing is uploaded to {path}"
                raise InputError(problem, "name another destination, or drop its read_only")
        below = tuple(each for each in guarded if is_within(each.host, path))
        outside = [each for each in (mount, *below) if not is_within(each.host, self._site.storage)]
        return _Located(_literal(path) + ending, tuple(each._replace(place=each.host) for each in outside), below)

    def _mounts(self, project: str | None) -> list[TaskMount]:
        inputs = param_paths.unswept_inputs(self._request)
        found = mounts.of_job(self._request, self._job, inputs, self._site, project or _ANY_PROJECT)
        return mounts.in_effect(found)

    def _project_in(self, path: str) -> str | None:
        """A host path spells the account out."""
        for mount in self._mounts(None):
            pattern = re.escape(mount.host).replace(_ANY_PROJECT, r"([^/*?[{]+)")
            if _ANY_PROJECT in mount.host and (match := re.match(f"{pattern}(/|$)", path)):
                return match[1]
        return None

    def _home_entry(self, name: str) -> str:
        """`own`, `none`, or `dead` for a link that leads nowhere, as one that a live job has left for its mount."""
        path = shell.quote(f"{self._site.home}/{name}")
        script = f"if [[ -e {path} ]]; then echo own; elif [[ -L {path} ]]; then echo dead; else echo none; fi"
        reply = self._connect(()).run(script)
        if reply.status:
            raise HpckitError(f"{self._cluster}: {reply.stderr.strip()}")
        return decode(reply.stdout).strip()

    def _ambiguous(self, typed: str, one: str, other: str) -> InputError:
        return InputError(f"{self._cluster}:{typed} could be {one} or {other}", "write the one that you mean")

    def _outside(self, path: str) -> InputError:
        hosts = dict.fromkeys([self._site.storage, *(_shown(each.host) for each in self._mounts(self._account))])
        effect = "files there would vanish with their container" if self._writing else "hpckit can't reach it"
        fix = f"name a path inside {' or '.join(hosts)}; --job FILE adds the mounts of a job"
        return InputError(f"no mount on {self._cluster} holds {path}, so {effect}", fix)


def _innermost(found: Sequence[TaskMount], path: Callable[[TaskMount], str]) -> TaskMount | None:
    return max(found, key=lambda each: (len(path(each)), not each.read_only), default=None)


def _check_links(path: str, folders: Sequence[str], transport: Transport, site: Site) -> None:
    """A link in a mounted folder may lead out of it, to the container's own disk."""
    reply = transport.run(f"readlink -mz -- {shell.path(path or '.')} {shell.join(folders)}")
    if reply.status:
        raise HpckitError(f"{site.profile.name}: {reply.stderr.strip()}")
    real, *mounted = decode(reply.stdout).split("\0")[:-1]
    if not any(is_within(real, folder) for folder in mounted):
        problem = f"a link leads from {path} to {real}, where files would vanish with their container"
        raise InputError(problem, "if a mount holds that path, name it as the destination")


def _literal(path: str) -> str:
    return path.replace("$", "$$")


def _shown(host: str) -> str:
    return host.replace(_ANY_PROJECT, "$PROJECT")
