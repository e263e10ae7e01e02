"""Logging in to a cluster: by ssh if its profile names a host, and else in its backend's own way."""

from functools import partial

from hpckit import backends, feedback, transports
from hpckit.backends.base import Login
from hpckit.config import clusters
from hpckit.config.profile import Profile
from hpckit.errors import InputError, UnreachableError
from hpckit.plan import machines
from hpckit.transports import Ssh


def find(cluster: str | None) -> Login:
    profile = clusters.load(cluster)
    if ssh := profile.route:
        return Login(partial(_log_in, profile, ssh, cluster or profile.name), partial(_log_out, profile, ssh))
    if login := backends.connect(profile).login:
        return login
    raise InputError(f"{profile.name} isn't reached by ssh, so it has no login", "see `hpckit clusters list`")


def _log_in(profile: Profile, ssh: Ssh, cluster: str) -> str:
    is_new = transports.login(ssh)
    with transports.connect(ssh) as transport:
        # The nodes too, while the password is at hand.
        nodes = [transport.hop(name) for name in machines.of(profile)]
        for node in nodes:
            node.warm_up()
        for node in nodes:
            try:
                node.run(":")
            except UnreachableError as error:
                feedback.warn(error.problem)
    if not is_new:
        return f"Already logged in to {profile.name}."
    end = f"`hpckit logout {cluster}`, or {profile.ssh.idle} without use"
    return f"Logged in to {profile.name}. The connection is held until {end}."


def _log_out(profile: Profile, ssh: Ssh) -> str:
    return f"{'Logged out of' if transports.logout(ssh) else 'hpckit holds no connection to'} {profile.name}."
