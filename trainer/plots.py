"""Draw the learning curve and rows of pictures. No display is needed."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import NDArray

from trainer.atomic import replacing


def learning_curve(history: list[dict[str, float]], score: str, path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, names in zip(figure.subplots(1, 2), (["loss", "val_loss"], [score]), strict=True):
        for name in names:
            axes.plot([row["epoch"] for row in history], [row[name] for row in history], ".-", label=name)
        axes.set_xlabel("epoch")
        axes.locator_params(axis="x", integer=True)
        axes.legend()
    _save(figure, path)


def side_by_side(rows: dict[str, NDArray[Any]], path: Path) -> None:
    """A row for each batch of images, which are grey or RGB, from 0 to 1."""
    count, height, width, _ = next(iter(rows.values())).shape
    figure = Figure(figsize=(1.6 * count + 0.4, 1.6 * len(rows) * height / width), layout="constrained")
    for axes, (title, images) in zip(figure.subplots(len(rows), squeeze=False)[:, 0], rows.items(), strict=True):
        framed = np.pad(images, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=1)
        axes.imshow(np.concatenate(list(framed), axis=1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[], ylabel=title, frame_on=False)
    _save(figure, path)


def class_colours(labels: NDArray[Any], classes: int) -> NDArray[Any]:
    """An RGB colour for each label; black for those that are no class."""
    palette = colormaps["tab20"] if classes <= 20 else colormaps["turbo"].resampled(classes)
    return np.where((labels < classes)[..., None], palette(labels.astype(int))[..., :3], 0.0)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft)
