"""bsub's options, from the command line and from #BSUB lines."""

import re
import shlex

from .site import Refusal, Settings

Options = dict[str, list[str]]

FLAGS = {"-B", "-H", "-I", "-Ip", "-Is", "-K", "-N", "-r", "-x"}
VALUED = {"-a", "-b", "-c", "-e", "-E", "-i", "-J", "-Jd", "-L", "-m", "-M", "-n", "-o", "-P", "-q", "-R"}
VALUED |= {"-sp", "-u", "-w", "-W"}
LSF10_FLAGS = {"-Ne", "-rn", "-ti", "-XF"}
LSF10_VALUED = {"-app", "-cwd", "-env", "-eo", "-g", "-G", "-gpu", "-oo", "-Q", "-sla", "-U", "-wa", "-wt"}


def refuse(reason: str) -> Refusal:
    return Refusal(f"{reason}. Job not submitted.")


def split_options(words: list[str], site: Settings) -> tuple[Options, list[str]]:
    """The options, and the command that follows them."""
    flags = FLAGS if site.openlava else FLAGS | LSF10_FLAGS
    valued = VALUED if site.openlava else VALUED | LSF10_VALUED
    options: Options = {}
    words = list(words)
    while words and words[0].startswith("-"):
        word = words.pop(0)
        if word in flags:
            options[word] = []
        elif word in valued and words:
            options.setdefault(word, []).append(words.pop(0))
        elif site.openlava and word[:2] in valued and word[2:]:
            options.setdefault(word[:2], []).append(word[2:])  # As getopt does: -oo f is -o o, then f.
        else:
            raise refuse(f"bsub: illegal option or missing value -- {word[1:]}")
    return options, words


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
