"""Segmentation scores, from a confusion matrix with a row for each true class."""

import numpy as np
from numpy.typing import NDArray

from trainer.errors import InputError


def from_confusion(confusion: NDArray[np.float64]) -> dict[str, float]:
    """Means are over the classes that the labels contain."""
    right, labelled, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    present = np.flatnonzero(labelled)
    if not present.size:
        raise InputError("every pixel of the validation set has the label that `ignore_label` names")
    accuracy = right[present] / labelled[present]
    iou = right[present] / (labelled + predicted - right)[present]
    return {
        "pixel_accuracy": float(right.sum() / labelled.sum()),
        "mean_class_accuracy": float(accuracy.mean()),
        "mean_iou": float(iou.mean()),
        # Always guessing one class scores that class's share of the pixels for it, and 0 for the others.
        "commonest_class_mean_iou": float(labelled.max() / labelled.sum() / present.size),
        **{f"class_accuracy/{number}": float(value) for number, value in zip(present, accuracy, strict=True)},
        **{f"class_iou/{number}": float(value) for number, value in zip(present, iou, strict=True)},
    }
