import json
from dataclasses import replace

import pytest

from crack_tf.training import search_apsd_weight, search_dice_weight
from crack_tf.training.search import bisect_interval, create_fold
from crack_tf.training.splits import Splits
from crack_tf.training.validation import MetricValidator


def test_bisection_converges_to_the_best_weight():
    scores = bisect_interval(lambda weight: -abs(weight - 0.2), 0, 100, rounds=9)

    assert list(scores)[:4] == [0, 100, 50, 25]
    assert max(scores, key=scores.get) == 100 / 2**9


def test_folds_hold_out_each_image_once():
    folds = [create_fold(Splits("a", 1, list("abcde"), ["val"]), index, 2) for index in (0, 1)]

    assert [("".join(f.train), "".join(f.val)) for f in folds] == [("cde", "ab"), ("ab", "cde")]


def test_dice_search_ranks_the_mean_score_over_folds(recipe, dataset, tmp_path, monkeypatch):
    def compute_scores(validator, model):
        if model.optimizer.iterations == 0:
            return {"val_f1": 1.0}  # The starting model must not count as a trial's score.
        return {"val_f1": model.loss.dice_weight / 10 + len(validator.image_names) / 100}

    monkeypatch.setattr(MetricValidator, "compute_scores", compute_scores)

    scores = search_dice_weight(recipe, dataset, tmp_path / "search", weights=[1, 2], folds=2)

    # The folds validate on one and on two of the three training images.
    assert list(scores) == [2, 1]
    assert scores == pytest.approx({2: 0.215, 1: 0.115})


def test_apsd_search_trains_with_each_weight(recipe, dataset, tmp_path, monkeypatch):
    def compute_scores(validator, model):
        return {"val_f1": 0.5 + model.get_layer("apsd").get_config()["weight"] / 4}

    monkeypatch.setattr(MetricValidator, "compute_scores", compute_scores)
    recipe = replace(recipe, steps_per_epoch=1)

    scores = search_apsd_weight(recipe, dataset, tmp_path / "search", max_weight=1, rounds=0)

    assert list(scores.items()) == [(1, 0.75), (0, 0.5)]
    state = json.loads((tmp_path / "search/apsd_1/run.json").read_text())
    assert state["settings"]["apsd"] == {"weight": 1}
