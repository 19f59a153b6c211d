"""`crack-tf train`."""

import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import tensorflow as tf

from crack_tf.training import MultiWorkerStrategy, read_recipe, train
from crack_tf.training.distribution import get_worker_directory, reserve_gpus_for_backend
from crack_tf.training.recipe import validate_task_keys
from crack_tf.training.run_directory import BEST_MODEL_FILE, CURVES_FILE


def run(arguments: Namespace) -> int:
    recipe = read_recipe(arguments.recipe)
    overrides = {
        key: value
        for key, value in vars(arguments).items()
        if key in vars(recipe) and value is not None
    }
    recipe = replace(recipe, **overrides)
    # Both must precede the first TensorFlow op, which loading a starting model runs.
    reserve_gpus_for_backend()
    strategy = _create_strategy(arguments)
    # `train` cannot tell an option that repeats a default from one that was not given.
    validate_task_keys(recipe.get_task_name(), overrides)
    train(
        recipe,
        arguments.data,
        arguments.out,
        crack_value=arguments.crack_value,
        label_format=arguments.label_format,
        strategy=strategy,
        verbose=1 if sys.stdout.isatty() else 2,
    )
    directory = get_worker_directory(strategy, Path(arguments.out))
    print(f"Model: {directory / BEST_MODEL_FILE}\nCurves: {directory / CURVES_FILE}")
    return 0


def _create_strategy(arguments: Namespace) -> tf.distribute.Strategy | None:
    if arguments.multi_worker:
        if not os.environ.get("TF_CONFIG"):
            raise ValueError("--multi-worker needs the cluster in the TF_CONFIG variable.")
        return MultiWorkerStrategy()
    return tf.distribute.MirroredStrategy() if arguments.mirrored else None
