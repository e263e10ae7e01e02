"""What a Windows disk lacks: modes, and some of the names that a cluster's files may have."""

import re
from pathlib import Path

_PRIVATE_USE = 0xF000
_FORBIDDEN = re.compile(
    r'[\x01-\x1f"*:<>?\\|]'
    r"|[. ]\Z"  # Windows would drop it.
    r"|\A(?=(?:CON|PRN|AUX|NUL|COM\d|LPT\d) *(?:\.|\Z)).",  # A device, whatever its extension.
    re.IGNORECASE | re.ASCII,
)
_REPLACED = {_PRIVATE_USE + code: code for code in range(1, 128) if chr(code) != "/"}


def storable(name: str) -> str:
    """A forbidden character moves into Unicode's private-use area, as with Cygwin, so the name can be restored."""
    return "/".join(
        step if step in (".", "..") else _FORBIDDEN.sub(lambda match: chr(_PRIVATE_USE + ord(match[0])), step)
        for step in name.split("/")
    )


def original(name: str) -> str:
    restored = name.translate(_REPLACED)
    return restored if storable(restored) == name else name


def is_script(path: str) -> bool:
    """Only likely files are opened, since a data set has millions of others."""
    suffix = Path(path).suffix.lower()
    if suffix not in ("", ".bash", ".jl", ".pl", ".py", ".r", ".zsh"):
        return suffix == ".sh"
    with Path(path).open("rb") as file:
        return file.read(2) == b"#!"
