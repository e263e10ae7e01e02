"""The folder in which a training leaves its results."""

import csv
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import yaml

from trainer.atomic import replacing, write_text
from trainer.checkpoints import Progress
from trainer.settings import Settings


@dataclass(frozen=True)
class Results:
    folder: Path
    picture_name: str

    @property
    def latest(self) -> Path:
        return self.folder / "checkpoints" / "latest.npz"

    @property
    def best(self) -> Path:
        return self.folder / "checkpoints" / "best.keras"

    @property
    def curve(self) -> Path:
        return self.folder / "learning_curve.pdf"

    @property
    def picture(self) -> Path:
        """Written last of all, so it also tells that nothing is left to do."""
        return self.folder / self.picture_name

    def logs(self, rank: int) -> Path:
        return self.folder / "logs" / f"rank-{rank}"

    def write_config(self, settings: Settings) -> None:
        write_text(self.folder / "config.yaml", yaml.safe_dump(asdict(settings)))

    def write_metrics(self, progress: Progress) -> None:
        history = progress.history
        with replacing(self.folder / "history.csv") as draft, draft.open("w", newline="") as table:
            writer = csv.DictWriter(table, list(history[0]))
            writer.writeheader()
            writer.writerows(history)
        best = dict(history[progress.best_epoch - 1])
        metrics = {"epochs": len(history), "best_epoch": best.pop("epoch"), **best}
        write_text(self.folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
        if "HPCKIT_RUN_ID" in os.environ and not self.folder.samefile("."):
            # `hpckit results` looks in the folder where the job starts.
            write_text(Path("metrics.json"), json.dumps(headline(metrics), indent=2) + "\n")


def headline(figures: dict[str, float]) -> dict[str, float]:
    """Leave out the figures for each class, which would swamp a table or a line of the log."""
    return {name: value for name, value in figures.items() if "/" not in name}
