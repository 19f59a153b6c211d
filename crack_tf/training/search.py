"""The ST-UNet paper's hyperparameter search: first the Dice weight ϕ, then the APSD weight φ.

Each trial is a whole run of the recipe in its own directory, so an interrupted search resumes.
The paper selected φ on its test images; these functions use training and validation images only.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

from crack_tf.training.fit import fit_task
from crack_tf.training.recipe import Recipe, resolve_recipe, validate_task_keys
from crack_tf.training.run_directory import RunDirectory
from crack_tf.training.splits import Data, LabelOptions, Splits, read_mask_splits, read_sets
from crack_tf.training.tasks.segmentation import SegmentationTask


def search_dice_weight(
    recipe: Recipe | str | Path,
    data: Data,
    out: str | Path,
    weights: Sequence[float] = (0.25, 0.5, 1.0, 2.0),
    folds: int = 5,
) -> dict[float, float]:
    """Selects ϕ by k-fold cross-validation on the training images.

    Args:
        recipe, data: As in `train`.
        out: The parent directory of the trials' runs.
        weights: The values of `dice_weight` to try.
        folds: The number of folds.

    Returns:
        Each weight's mean F1, best first.

    Example:
        >>> best_weight, *_ = search_dice_weight("st_unet", "deepcrack", "runs/search")
    """
    recipe = resolve_recipe(recipe)
    sets = _read_sets(recipe, data)
    max_folds = min(len(dataset.train) for dataset in sets)
    if not 2 <= folds <= max_folds:
        raise ValueError(
            f"`folds` must be from 2 to {max_folds}, the size of the smallest training split. "
            f"Received: {folds}."
        )

    def score_fold(weight: float, fold_index: int) -> float:
        trial = replace(recipe, loss_args=recipe.loss_args | {"dice_weight": weight})
        fold_sets = [create_fold(dataset, fold_index, folds) for dataset in sets]
        return _run_trial(trial, fold_sets, Path(out, f"dice_{weight:g}_fold_{fold_index + 1}"))

    scores = {w: mean(score_fold(w, index) for index in range(folds)) for w in weights}
    return _sort_by_score(scores)


def search_apsd_weight(
    recipe: Recipe | str | Path,
    data: Data,
    out: str | Path,
    max_weight: float = 100.0,
    rounds: int = 9,
) -> dict[float, float]:
    """Selects φ by bisection on the validation F1.

    Args:
        recipe, data: As in `train`.
        out: The parent directory of the trials' runs.
        max_weight: The upper end of the interval, which starts at 0.
        rounds: The number of bisections. Nine from 100 can reach the paper's 0.2.

    Returns:
        Each weight's validation F1, best first.

    Example:
        >>> best_weight, *_ = search_apsd_weight("st_unet", "deepcrack", "runs/search")
    """
    recipe = resolve_recipe(recipe)
    sets = _read_sets(recipe, data)

    def score_weight(weight: float) -> float:
        trial = replace(recipe, apsd=recipe.apsd | {"weight": weight})
        return _run_trial(trial, sets, Path(out, f"apsd_{weight:g}"))

    return _sort_by_score(bisect_interval(score_weight, 0.0, max_weight, rounds))


def bisect_interval(
    compute_score: Callable[[float], float], low: float, high: float, rounds: int
) -> dict[float, float]:
    """Scores both endpoints, then repeatedly moves the worse one to the midpoint."""
    scores = {endpoint: compute_score(endpoint) for endpoint in (low, high)}
    for _ in range(rounds):
        midpoint = (low + high) / 2
        scores[midpoint] = compute_score(midpoint)
        low, high = (low, midpoint) if scores[low] >= scores[high] else (midpoint, high)
    return scores


def create_fold(dataset: Splits, fold_index: int, fold_count: int) -> Splits:
    """Holds out a contiguous block of the training images, since adjacent ones share a scene."""
    samples = dataset.train
    start = len(samples) * fold_index // fold_count
    stop = len(samples) * (fold_index + 1) // fold_count
    return replace(dataset, train=samples[:start] + samples[stop:], val=samples[start:stop])


def _read_sets(recipe: Recipe, data: Data) -> list[Splits]:
    if (task_name := recipe.get_task_name()) != SegmentationTask.name:
        raise ValueError(f"`recipe` must train a segmenter. Received: one for a {task_name}.")
    validate_task_keys(task_name, recipe.get_modified_keys())
    return read_sets(data, recipe.set_weights, partial(read_mask_splits, options=LabelOptions()))


def _run_trial(recipe: Recipe, sets: list[Splits], path: Path) -> float:
    """Returns the best score of a trained epoch. Epoch 0 is the same in every trial."""
    fit_task(SegmentationTask(recipe, sets), path, verbose=0)
    directory = RunDirectory(path)
    directory.load_state()
    if SegmentationTask.score_name not in directory.last_row:
        raise ValueError(f"The validation images of the run in {path} have no cracks.")
    return max(row[SegmentationTask.score_name] for row in directory.history if row["epoch"])


def _sort_by_score(scores: dict[float, float]) -> dict[float, float]:
    return dict(sorted(scores.items(), key=lambda item: -item[1]))
