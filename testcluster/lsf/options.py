"""bsub's options, from the command line and from #BSUB lines."""

import re
import shlex

from .site import CommandError, Settings

Options = dict[str, list[str]]

FLAGS = {"-B", "-H", "-I", "-Ip", "-Is", "-K", "-N", "-r", "-x"}
VALUED = {"-a", "-b", "-c", "-e", "-E", "-i", "-J", "-Jd", "-L", "-m", "-M", "-n", "-o", "-P", "-q", "-R"}
VALUED |= {"-sp", "-u", "-w", "-W"}
LSF10_FLAGS = {"-Ne", "-rn", "-ti", "-XF"}
LSF10_VALUED = {"-app", "-cwd", "-env", "-eo", "-g", "-G", "-gpu", "-oo", "-Q", "-sla", "-U", "-wa", "-wt"}


def refuse(reason: str) -> CommandError:
    return CommandError(f"{reason}. Job not submitted.")


def split_options(arguments: list[str], site: Settings) -> tuple[Options, list[str]]:
    """The options, and the command that follows them."""
    flags = FLAGS if site.openlava else FLAGS | LSF10_FLAGS
    valued = VALUED if site.openlava else VALUED | LSF10_VALUED
    options: Options = {}
    arguments = list(arguments)
    while arguments and arguments[0].startswith("-"):
        argument = arguments.pop(0)
        if argument in flags:
            options[argument] = []
        elif argument in valued and arguments:
            options.setdefault(argument, []).append(arguments.pop(0))
        elif site.openlava and argument[:2] in valued and argument[2:]:
            options.setdefault(argument[:2], []).append(argument[2:])  # As getopt does: -oo f is -o o, then f.
        else:
            raise refuse(f"bsub: illegal option or missing value -- {argument[1:]}")
    return options, arguments


def embedded_options(script: str, site: Settings) -> Options:
    """Every #BSUB line counts, also after a command or inside a quoted string."""
    options: Options = {}
    for line in re.findall(r"^[ \t]*#[ \t]*BSUB[ \t]+(.*)$", script, re.MULTILINE):
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split, lexer.escape = True, ""
        try:
            found, rest = split_options(list(lexer), site)
        except ValueError:
            raise refuse(f"Unmatched quote in: {line}") from None
        if rest:
            raise refuse(f"{rest[0]}: Bad argument for an embedded option")
        for name, values in found.items():
            options.setdefault(name, []).extend(values)
    return options
