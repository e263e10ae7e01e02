"""Asks clusters which GPUs are free."""

from hpckit import backends, feedback, schedulers, threads
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import HpckitError
from hpckit.gpus import Gpus
from hpckit.runs import index


def on(profile: Profile) -> list[Gpus]:
    schedulers.dialect(profile.scheduler).check_profile(profile)
    if not (read := backends.connect(profile).gpus):
        raise HpckitError(f"{profile.name} can't tell which GPUs are free")
    return read()


def everywhere() -> dict[str, list[Gpus]]:
    """By the name of each of the user's clusters that answers. They are asked at once, and logins prompt in turn."""

    def ask(profile: Profile) -> list[Gpus] | HpckitError:
        try:
            return on(profile)
        except HpckitError as error:
            return error

    profiles, found = _users_clusters(), {}
    for profile, answer in zip(profiles, threads.fan_out(ask, profiles), strict=True):
        if isinstance(answer, HpckitError):
            feedback.warn(f"{profile.name} is left out: {answer}")
        else:
            found[profile.name] = answer
    if not found:
        raise HpckitError("none of your clusters could tell which GPUs are free", "see `hpckit clusters list`")
    return found


def _users_clusters() -> list[Profile]:
    """Each once. A built-in profile names someone else's host, and so counts only if the user has chosen it."""
    own = (name for name, path in clusters.available().items() if not clusters.is_built_in(path))
    profiles = []
    for name in dict.fromkeys(filter(None, (clusters.default(), *own))):
        try:
            profiles.append(clusters.load(name))
        except HpckitError as error:
            feedback.warn(f"{name} is left out: {error}")
    profiles += {record.frozen_profile: record.profile for record in index.runs()}.values()
    distinct: list[Profile] = []
    for profile in profiles:
        if not any(profile.name == other.name or profile.same_cluster(other) for other in distinct):
            distinct.append(profile)
    return sorted(distinct, key=lambda profile: profile.name)
