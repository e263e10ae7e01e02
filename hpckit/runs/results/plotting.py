"""Draws a metric against the params, with a panel for each."""

import io
import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from hpckit import atomic
from hpckit.errors import InputError, missing_extra

_FORMATS = (".png", ".svg", ".pdf")
_MOST_PANELS, _IN_A_ROW = 24, 4


class Marker(NamedTuple):
    settings: Mapping[str, str | None]
    value: float
    spread: float | None
    series: str  # Markers of one series have one colour.


def check(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"--plot: {path} is no picture's name", f"end it with {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise InputError(f"--plot: there is no folder {path.parent}")
    if not find_spec("matplotlib"):
        raise missing_extra("--plot", "plot", "there is no matplotlib")


def draw(marks: Sequence[Marker], names: Sequence[str], metric: str, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if len(names) > _MOST_PANELS:
        raise InputError(f"--plot: {len(names)} params vary, and it draws {_MOST_PANELS}", "choose with --group-by")
    rows, columns = math.ceil(len(names) / _IN_A_ROW), min(len(names), _IN_A_ROW)
    picture = io.BytesIO()

    with rc_context({"svg.fonttype": "none"}):
        figure = Figure(figsize=(1 + 3.6 * columns, 3.4 * rows), layout="constrained")
        panels = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
        for number, panel in enumerate(panels):
            _draw_panel(panel, marks, names[number]) if number < len(names) else panel.remove()
        figure.supylabel(_literal(metric))
        if len({mark.series for mark in marks}) > 1:
            panels[0].legend()
        figure.savefig(picture, format=path.suffix.lower()[1:], dpi=150)
    atomic.write(path, picture.getvalue(), mode=0o666)


def _draw_panel(panel: Any, marks: Sequence[Marker], name: str) -> None:
    texts = ["(none)" if (text := mark.settings.get(name)) is None else text for mark in marks]
    if not (places := _numbers(texts)):
        categories = {text: float(number) for number, text in enumerate(dict.fromkeys(texts))}
        places = [categories[text] for text in texts]
        panel.set_xticks(
            list(categories.values()), [_literal(text[:30]) for text in categories], rotation=30, ha="right"
        )
        panel.margins(x=0.2)
    elif min(places) > 0 and max(places) >= 100 * min(places):
        panel.set_xscale("log")
    for series in dict.fromkeys(mark.series for mark in marks):
        own = [(place, mark) for place, mark in zip(places, marks, strict=True) if mark.series == series]
        spreads = [mark.spread or 0 for _, mark in own]
        across, up = [place for place, _ in own], [mark.value for _, mark in own]
        panel.errorbar(across, up, spreads if any(spreads) else None, fmt="o", capsize=3, label=_literal(series))
    panel.set_xlabel(_literal(name))
    panel.grid(alpha=0.3)


def _numbers(texts: Sequence[str]) -> list[float]:
    try:
        numbers = list(map(float, texts))
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _literal(text: str) -> str:
    """A user's $ starts no formula."""
    return text.replace("$", r"\$")
