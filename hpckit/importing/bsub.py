"""Reads #BSUB lines. Options are whole words after one hyphen: -nnodes is not -n nodes."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Iterator

from hpckit.config.document import describe
from hpckit.importing.draft import Draft, Option

_FLAG = re.compile(r"-(ar|B|H|hl|I\w{0,2}|K|N|Ne|r|rn|ti|tty|ul|x|XF|Zs)")
# A value that stands right behind its letter. It can't begin with a letter, or it could be a longer option.
_ATTACHED = re.compile(r"(-[nWMJPqRoeGu])([^A-Za-z_].*)")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"'])+|["']""", re.ASCII)


def options(lines: Iterable[tuple[int, str]], draft: Draft) -> Iterator[Option]:
    """`lines` are numbered, and hold what follows #BSUB."""
    for line, text in lines:
        words = deque(_words(text, line, draft))
        while words:
            word = words.popleft()
            if attached := _ATTACHED.fullmatch(word):
                yield Option(attached[1], _unquoted(attached[2]), line)
            elif not word.isascii() and not word[0].isalnum():
                odd = next(character for character in word if not character.isascii())
                raise draft.error(line, f"{word} holds {describe(odd)}", "type that line again")
            elif not re.fullmatch(r"-[A-Za-z]\w*", word, re.ASCII):
                draft.warn(line, f"{' '.join([word, *words])} belongs to no option, and is left out")
                break
            elif _FLAG.fullmatch(word):
                yield Option(word, None, line)
            elif not words or re.match(r"-[A-Za-z]", words[0]):
                draft.warn(line, f"{word} has no value, and is left out")
            else:
                yield Option(word, _unquoted(words.popleft()), line)


def spell(option: Option) -> str:
    """The option as a directive. A directive has quotes, but no escapes."""
    if option.value is None or re.fullmatch(r"[\w%+@:./][\w%+@:./-]*", option.value, re.ASCII):
        return f"{option.name} {option.value or ''}".rstrip()
    quote = "'" if '"' in option.value else '"'
    return f"{option.name} {quote}{option.value}{quote}"


def _words(text: str, line: int, draft: Draft) -> Iterator[str]:
    for word in _WORD.findall(text):
        if word.startswith("#"):
            return
        if word in ('"', "'"):
            raise draft.error(line, f"the {word} is never closed", "close it, or start the comment with #")
        if odd := re.search("[\xa0\u2018\u2019\u201c\u201d]", word):
            raise draft.error(line, f"{word} holds {describe(odd[0])}", "type that line again")
        yield word


def _unquoted(word: str) -> str:
    return re.sub(r""""([^"]*)"|'([^']*)'""", lambda match: match[1] or match[2] or "", word).strip()
