"""`params_as`: the words that a param becomes, and the place in the command where they go.

Shell text gets them as further positional parameters, and so wherever it has "$@".
"""

import re
from collections.abc import Iterator, Sequence

from hpckit.config.params import NULL, SWITCH, ListText
from hpckit.config.schema import fields
from hpckit.errors import InputError
from hpckit.plan.steps import Problem, Step

_HERE_DOCUMENT = re.compile(r"""(<<-?[ \t]*["'\\]?(\w+)["']?[^\n]*)\n.*?^\t*\2$""", re.DOTALL | re.MULTILINE)
_QUOTED_OR_COMMENT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<![^\s;&|(])#[^\n]*""", re.DOTALL)
_FUNCTION = re.compile(r"(?:\(\)|\bfunction +[\w-]+)\s*\{.*?[;\n]\s*\}", re.DOTALL)
_ALL = "\0"  # What stands for "$@" in an outline.
_PREAMBLE = re.compile(r"\A(?:\s*(?:cd|export|mkdir) [^\n;&|#]*(?:&&|;|\n))+")
_TAKES_TEXT = re.compile(r"(?:^|[\s/])(?:(?:ba|da|k|z)?sh(?: +(?:-[\w-]+|pipefail))* +-[a-z]*c[a-z]*|eval)(?: |$)")
_KEPT_BY_SHELL = "a shell keeps them from the text that it runs", "give that text itself as the command"
_REDIRECTION = re.compile(r"(?<![<>])(?:&?>>?|<)&? *(?=[^\s<>&|;(#])")  # Words may follow one.
# In Hydra's grammar, these need no quotes. It then reads numbers, booleans and null as such.
_HYDRA_BARE = re.compile(r"[\w./+-]+", re.ASCII)
_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+", re.ASCII)  # What argparse doesn't take for an option.


def words(step: Step, name: str, value: str) -> list[str]:
    found = [f"{name}={_hydra(value)}"] if step.params_as == "hydra" else _flag(name, value)
    if step.launcher != "torchrun":
        return found
    # It treats each argument as a `string.Template`.
    return [word.replace("$", "$$") if re.search(r"\$(\$|\{?local_rank)", word) else word for word in found]


def _hydra(value: str) -> str:
    if isinstance(value, ListText):
        return f"[{','.join(map(_hydra, value.items))}]"
    if _HYDRA_BARE.fullmatch(value):
        return value
    if "${" in value and "'" in value and not re.search(r'["\\]', value):  # An interpolation keeps its backslashes.
        return f'"{value}"'
    # A backslash escapes only in front of a quote, the closing one included.
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + (found[2] and "\\'"), value) + "'"


def _flag(name: str, value: str) -> list[str]:
    if value in (NULL, "Null", "NULL"):
        return []
    if name.startswith(SWITCH):
        return [name] if fields.flag(value) else []
    if isinstance(value, ListText):
        if odd := next((item for item in value.items if _is_misread(item) and item), None):
            raise InputError(f"in a list, {odd} would be taken for an option", "write a negative number like -0.001")
        return [f"--{name}", *value.items]
    if value == "--":
        raise InputError("argparse drops a value of --", "use another")
    return [f"--{name}={value}"] if _is_misread(value) else [f"--{name}", value]


def _is_misread(word: str) -> bool:
    """As a word of its own: by argparse, or by mpirun, to which a colon starts another program."""
    return word in ("", ":") or (word[0] == "-" and word != "-" and not _NEGATIVE_NUMBER.fullmatch(word))


def with_place(command: str) -> str:
    """Shell text that takes the params."""
    if _ALL in _outline(command):
        return command
    taken = numbered(command)
    return command.rstrip() + (f' "${{@:{taken + 1}}}"' if taken else ' "$@"')


def numbered(command: str) -> int:
    """The highest of $1, $2, ... that it uses."""
    text = _QUOTED_OR_COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else "_", command)
    skipped = [int(first) - 1 for first in re.findall(r"\$\{@:(\d\d?)\}", text)]
    return max([0, *skipped, *(int(a or b) for a, b in re.findall(r"\$(?:(\d)|\{(\d{1,3})\b)", text))])


def _outline(text: str) -> str:
    """Without functions and here-documents, with `_` for what is quoted, and `#` for a comment."""

    def mark(found: re.Match[str]) -> str:
        if re.fullmatch(r'"\$(@|\{@(:[1-9]\d?)?\})"', found[0]):
            return _ALL
        return "#" if found[0][0] == "#" else " " if found[0] == "\\\n" else "_"

    return _FUNCTION.sub("()", _QUOTED_OR_COMMENT.sub(mark, _HERE_DOCUMENT.sub(r"\1", text)))


def problems(step: Step) -> Iterator[Problem]:
    if not step.passes_params:
        return
    yield from filter(None, [_of_command(step)])
    for name in step.param_names:
        key = f"sweep.{name}" if step.sweep and name in step.sweep.names else f"params.{name}"
        try:
            _check_name(step, name)
            for value in step.values_of(name):
                words(step, name, value)
        except InputError as error:
            yield Problem(key, error.problem, error.fix)
        if any(re.fullmatch(_setting(step, name), word, re.DOTALL) for word in _own_words(step)):
            yield Problem(key, "the command gives it too, so the program gets it twice", "keep one of the two", True)


def _own_words(step: Step) -> Sequence[str]:
    """Of the commands that get the params."""
    if isinstance(step.command, tuple):
        return step.command
    commands = re.split(r"[\n;&|]", _outline(with_place(step.command))) if step.command else []
    return [word for command in commands if _ALL in command for word in command.split()]


def _setting(step: Step, name: str) -> str:
    """A regular expression for a word that gives this param."""
    bare = re.escape(name.lstrip("+-"))
    return rf"[+~]*{bare}=.*" if step.params_as == "hydra" else rf"--{bare}(=.*)?"


def reads_arguments(script: str) -> bool:
    outline = _outline(script)
    return bool(_ALL in outline or re.search(r"\b(shift|getopts)\b", outline))


def _check_name(step: Step, name: str) -> None:
    bare = name.lstrip("+-")
    if name.startswith(SWITCH if step.params_as == "hydra" else "+"):
        raise InputError(f"{name.removesuffix(bare)} means nothing with params_as: {step.params_as}", f"call it {bare}")
    # One of the two would be ignored, and the run's records might show that one.
    if word := next((word for word in step.args if re.fullmatch(_setting(step, name), word, re.DOTALL)), None):
        section = "sweep" if step.sweep and name in step.sweep.names else "params"
        raise InputError(f"the argument {word} gives it too", f"use --set {section}.{name}=VALUE in its place")


def _of_command(step: Step) -> Problem | None:
    if isinstance(step.command, tuple):
        return _of_argv(step.command)
    if step.command or not step.script:
        return _of_shell_text(_outline(step.command))
    reads = not step.script.is_shell or reads_arguments(step.script.text)
    return None if reads else _refusal('it has no "$@"')._replace(key="script")


def _of_argv(argv: tuple[str, ...]) -> Problem | None:
    for count in range(2, min(len(argv), 20)):
        if _TAKES_TEXT.search(" ".join(argv[:count])):
            text, *own_name = argv[count:]
            return None if own_name and _ALL in _outline(text) else _refusal(*_KEPT_BY_SHELL)
    return None


def _of_shell_text(outline: str) -> Problem | None:
    if re.search(r"\$\{?[@*]", outline):
        return _refusal("without quotes, $@ and $* break a value at its spaces", 'write "$@"')
    if _ALL in outline:
        changed = re.search(r"(?<![^\s;&|(])(shift|set +--)(?![^\s;&|)])", outline)
        if changed:
            return _refusal(f'its `{changed[1]}` changes "$@"', "move that to environment.setup")
        if re.search(rf"sh(?: +-\w+)* +-[a-z]*c +_ +{_ALL}", outline):  # The first would become its $0.
            return _refusal(*_KEPT_BY_SHELL)
        rest = re.sub(r"(?<![^\s;&|(])echo [^\n;&|]*", "", outline)
        if _ALL not in rest and re.search(r"[\n;&]\s*\w", rest):
            return Problem("command", "only its echo gets the params", 'write "$@" after the program too', warning=True)
        return None
    last = fields.bare_shell(_PREAMBLE.sub("", outline)).strip()
    if outline and not re.sub(r"^(\w+=\S*\s*)+", "", last):
        return _refusal("it starts no program")
    if _TAKES_TEXT.search(last):
        return _refusal(*_KEPT_BY_SHELL)
    if odd := re.search(r"(?<!\S)#|<<|[\n;&|<>()\\`'\"]", _REDIRECTION.sub(" ", last)):
        what = {"#": "a comment", "\n": "several lines", "<<": "a here-document"}.get(odd[0], f"a {odd[0]}")
        return _refusal(f"it has {what}, so its end may not be the place for them")
    return None


def _refusal(why: str, fix: str = 'write "$@" where they belong, as in: python train.py "$@" | tee log') -> Problem:
    return Problem("command", f"can't take the params: {why}", fix)
