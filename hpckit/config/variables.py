"""Which names a job may give to its environment variables."""

import re

from hpckit.errors import InputError

# Setting one of these fails, or changes how bash or zsh itself behaves.
_OF_THE_SHELL = """
    _ ARGC ARGV0 BASH BASHOPTS BASHPID COLUMNS DIRSTACK EGID EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME FUNCNEST GID
    GROUPS HISTCHARS HISTCMD HISTSIZE IFS LINENO LINES OPTARG OPTIND PIPESTATUS PPID PWD RANDOM SAVEHIST SECONDS
    SHELLOPTS SHLVL SRANDOM TTYIDLE UID USERNAME aliases argv builtins cdpath commands dirstack fignore fpath
    funcfiletrace funcsourcetrace funcstack functions functrace galiases histchars history historywords jobdirs
    jobstates jobtexts keymaps mailpath manpath module_path modules nameddirs options parameters patchars path
    pipestatus prompt psvar reswords saliases signals status termcap terminfo userdirs usergroups watch widgets
""".split()  # noqa: SIM905
_SHELL_PREFIXES = ("BASH_", "ZSH_", "zsh_", "HPCKIT_", "hpckit_")
# A job may set these on purpose, as variables. A param of that name would be an accident.
_OF_THE_SYSTEM = "CDPATH ENV HOME HOST HOSTNAME LANG LOGNAME PATH PS1 PS2 PS3 PS4 SHELL TERM TMPDIR USER".split()  # noqa: SIM905
_SYSTEM_PREFIXES = ("LC_", "LD_")


def variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        guess = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("0123456789") or "my_name"
        raise InputError("can't be the name of an environment variable", f"call it {guess}")
    return _free(name, _OF_THE_SHELL, _SHELL_PREFIXES)


def param_name(name: str) -> str:
    return _free(variable_name(name), _OF_THE_SYSTEM, _SYSTEM_PREFIXES)


def _free(name: str, taken: list[str], prefixes: tuple[str, ...]) -> str:
    if name.startswith(prefixes) or name in taken:
        owner = "hpckit" if name.lower().startswith("hpckit_") else "the shell"
        raise InputError(f"{name} is one of {owner}'s own variables", f"call it my_{name.lower()}")
    return name
