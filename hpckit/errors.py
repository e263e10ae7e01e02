"""The errors that users see. Each says what went wrong and, where it can, what to do next."""

TYPE_CHECKING = False  # Importing `typing` would slow down `hpckit --help`.
if TYPE_CHECKING:
    from typing import Any


class HpckitError(Exception):
    """Something failed in a way that the user can act on."""

    exit_status = 1
    maybe_sent = False  # Whether the other side may have done what was asked.

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem if fix is None else f"{problem}\n  {fix}")
        self.problem = problem
        self.fix = fix


class InputError(HpckitError):
    """A file, flag or argument is wrong. Nothing was changed."""

    exit_status = 2


class UnreachableError(HpckitError):
    """The cluster can't be reached, or the connection broke. Trying again may help."""

    exit_status, maybe_sent = 75, True


class NoConnectionError(UnreachableError):
    """No connection was made, so nothing can have happened on the other side."""

    maybe_sent = False


class UnsavedError(HpckitError):
    """A VM that was asked to go hasn't uploaded all its files. A command's other VMs can still go."""


class CallError(HpckitError):
    """A function call has ended with neither a result nor an exception that can be rebuilt here."""

    why: "Any" = None  # If its job has died: the explanation, as from `Run.why`.


def missing_extra(user: str, extra: str, evidence: str) -> HpckitError:
    """`user` is what needs it."""
    return HpckitError(
        f"{user} needs hpckit's `{extra}` extra, which is not installed ({evidence})",
        f"install it from hpckit's folder or git URL: pip install '/path/to/checkout[{extra}]', or\n"
        f"  pip install 'git+https://HOST/REPOSITORY#egg=hpckit[{extra}]'",
    )
