"""Make a small segmentation set: real photographs of clothes, scattered over a background.

Each scene has an RGB image, a 16-bit depth image and labels: 0 for the background, and 1 + its class for each
item. Colours and distances are random, so only an item's shape and texture tell its class. No photograph
appears in both the training and the validation scenes.
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from trainer import mnist
from trainer.atomic import write_text
from trainer.errors import InputError

_FAINTEST = 24  # Darker pixels of a photograph are its own background.


def main(argv: Sequence[str] | None = None) -> int:
    program = "python -m trainer.make_scenes"
    parser = argparse.ArgumentParser(program, description=__doc__, epilog=f"example: {program} scenes")
    parser.add_argument("folder", type=Path, help="gets the images and {train,val}-{rgb,depth}.txt")
    parser.add_argument(
        "--source",
        type=Path,
        default=mnist.SAMPLE,
        help="a file like mnist.npz, or a folder of IDX files (default: the sample of Fashion-MNIST)",
    )
    parser.add_argument("--train", type=int, default=600, help="training scenes (default: 600)")
    parser.add_argument("--val", type=int, default=120, help="validation scenes (default: 120)")
    parser.add_argument("--width", type=int, default=64, help="(default: 64)")
    parser.add_argument("--height", type=int, default=48, help="(default: 48)")
    flags = parser.parse_args(argv)
    if min(flags.train, flags.val) < 1 or min(flags.width, flags.height) < 8:
        parser.error("each set needs at least one scene, of at least 8x8 pixels")
    try:
        photos, classes = mnist.images(flags.source), mnist.labels(flags.source)
        for part, (name, count) in enumerate({"train": flags.train, "val": flags.val}.items()):
            random = np.random.default_rng(part)
            scenes = (
                _scene(random, photos[part], classes[part], flags.width, flags.height) for _ in range(count)
            )
            _write(flags.folder, name, scenes)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(
        f"wrote {flags.train} + {flags.val} scenes with {int(classes[0].max()) + 2} classes to {flags.folder}"
    )
    return 0


def _scene(
    random: np.random.Generator, photos: mnist.Bytes, classes: mnist.Bytes, width: int, height: int
) -> dict[str, NDArray[Any]]:
    slope = np.linspace(0, 1, height)[:, None] + np.zeros(width)
    top, bottom = random.uniform(0, 70, (2, 3))
    rgb = top + (bottom - top) * slope[..., None]
    depth = random.uniform(7000, 9000) - 1500 * slope
    labels = np.zeros((height, width), np.uint8)
    for distance in sorted(random.uniform(2000, 5000, 3), reverse=True):
        index = random.integers(len(photos))
        side = round(min(width, height) * random.uniform(0.45, 0.6))
        photo = np.asarray(Image.fromarray(photos[index]).resize((side, side), Image.Resampling.BILINEAR))
        y, x = random.integers(height - side + 1), random.integers(width - side + 1)
        window, item = np.s_[y : y + side, x : x + side], photo >= _FAINTEST
        shade = photo[item] / 255
        rgb[window][item] = (0.3 + 0.7 * shade[:, None]) * random.uniform(150, 255, 3)
        depth[window][item] = distance - 1000 * shade
        labels[window][item] = classes[index] + 1
    return {"rgb": rgb.astype(np.uint8), "depth": depth.astype(np.uint16), "labels": labels}


def _write(folder: Path, name: str, scenes: Iterable[dict[str, NDArray[Any]]]) -> None:
    (folder / name).mkdir(parents=True, exist_ok=True)
    stems = []
    for number, scene in enumerate(scenes):
        stems.append(f"{name}/{number:05}")
        for kind, pixels in scene.items():
            Image.fromarray(pixels).save(folder / f"{stems[-1]}-{kind}.png")
    for kind in ("rgb", "depth"):
        lines = (f"{stem}-{kind}.png {stem}-labels.png\n" for stem in stems)
        write_text(folder / f"{name}-{kind}.txt", "".join(lines))


if __name__ == "__main__":
    sys.exit(main())
