"""Which names a job may give to its environment variables."""

import re

from hpckit.errors import InputError

# Setting one of these fails, or changes how bash or zsh itself behaves.
_OF_THE_SHELL = re.compile(
    r"_|BASH\w*|ZSH_\w*|HPCKIT_\w*|hpckit_\w*|ARGC|ARGV0|COLUMNS|DIRSTACK|EGID|EPOCH\w+|EUID|FUNCNAME|FUNCNEST|GID"
    r"|GROUPS|HISTCMD|HISTCHARS|HISTSIZE|IFS|LINENO|LINES|OPTARG|OPTIND|PIPESTATUS|PPID|PWD|RANDOM|SAVEHIST"
    r"|SECONDS|SHELLOPTS|SHLVL|SRANDOM|TTYIDLE|UID|USERNAME|aliases|argv|builtins|cdpath|commands|dirstack"
    r"|dis_\w*(aliases|builtins|functions|reswords)|fignore|fpath|func(file|source)?trace|funcstack|functions"
    r"|galiases|histchars|history|historywords|job(dirs|states|texts)|keymaps|mailpath|manpath|module_path"
    r"|modules|nameddirs|options|parameters|patchars|path|pipestatus|prompt|psvar|reswords|saliases|signals"
    r"|status|termcap|terminfo|userdirs|usergroups|watch|widgets|zsh_\w*"
)
# A job may set these on purpose, as variables. A param of that name would be an accident.
_OF_THE_SYSTEM = re.compile(r"CDPATH|ENV|HOME|HOST(NAME)?|LANG|LC_\w+|LD_\w+|LOGNAME|PATH|PS\d|SHELL|TERM|TMPDIR|USER")


def variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        guess = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("0123456789") or "my_name"
        raise InputError("can't be the name of an environment variable", f"call it {guess}")
    if _OF_THE_SHELL.fullmatch(name):
        raise _taken(name)
    return name


def param_name(name: str) -> str:
    if _OF_THE_SYSTEM.fullmatch(variable_name(name)):
        raise _taken(name)
    return name


def _taken(name: str) -> InputError:
    owner = "hpckit" if name.lower().startswith("hpckit_") else "the shell"
    return InputError(f"{name} is one of {owner}'s own variables", f"call it my_{name.lower()}")
