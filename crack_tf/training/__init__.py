"""Training by recipe, and evaluation. Start reading at `fit.py`."""

from crack_tf.training.distribution import MultiWorkerStrategy
from crack_tf.training.evaluation import evaluate
from crack_tf.training.fit import train
from crack_tf.training.recipe import Recipe, read_recipe
from crack_tf.training.search import search_apsd_weight, search_dice_weight

__all__ = [
    "MultiWorkerStrategy",
    "Recipe",
    "evaluate",
    "read_recipe",
    "search_apsd_weight",
    "search_dice_weight",
    "train",
]
