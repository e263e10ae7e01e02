import numpy as np
import pytest
from sklearn import metrics

from trainer.scores import from_confusion


def test_scores_agree_with_scikit_learn_where_a_class_is_absent():
    random = np.random.default_rng(0)
    labels = random.choice([0, 0, 0, 1, 3], 500)
    guesses = np.where(random.random(500) < 0.6, labels, random.integers(4, size=500))
    present = {"labels": [0, 1, 3], "average": "macro"}

    scores = from_confusion(metrics.confusion_matrix(labels, guesses).astype(float))

    assert scores["pixel_accuracy"] == pytest.approx(metrics.accuracy_score(labels, guesses))
    assert scores["mean_class_accuracy"] == pytest.approx(metrics.recall_score(labels, guesses, **present))
    assert scores["mean_iou"] == pytest.approx(metrics.jaccard_score(labels, guesses, **present))
    assert scores["commonest_class_mean_iou"] == pytest.approx(metrics.jaccard_score(labels, 0 * labels, **present))
    assert scores["class_accuracy/3"] == pytest.approx(np.mean(guesses[labels == 3] == 3))
    assert "class_accuracy/2" not in scores
