"""The hyperparameters of a training run, as plain data."""

import difflib
import json
import math
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_origin, get_type_hints

import numpy as np

from crack_tf.data.pipelines import arguments
from crack_tf.models.registry import TaskName, get_model_spec, get_task
from crack_tf.models.saving import load_model

RECIPE_DIRECTORY = Path(__file__).with_name("recipes")
PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")
SCHEDULES = ("cosine", "poly", "drops")
APSD_KEYS = ("weight", "deviation_weight", "fade_px", "compare_with_label")
FRACTION_KEYS = ("synthetic", "lookalikes", "faded", "mosaic", "warm_up", "l2")
POSITIVE_KEYS = (
    "learning_rate",
    "epochs",
    "steps_per_epoch",
    "minutes",
    "batch_size",
    "resize_px",
    "mine_from_epoch",
)
CROP_KEYS = ("crop_px", "zoom", "faded", "synthetic", "lookalikes")
# Keys that are not listed here apply to every task.
TASK_KEYS: dict[TaskName, tuple[str, ...]] = {
    "segmenter": (*CROP_KEYS, "resize_px", "apsd", "mine_from_epoch"),
    "classifier": CROP_KEYS,
    "detector": ("mosaic", "negatives"),
}


@dataclass(frozen=True)
class Recipe:
    """Everything about a run except its data. A recipe file is TOML with these keys.

    Attributes:
        model: The name of a registered builder, such as those in `crack_tf.models`.
        model_args: Its keyword arguments.
        start_from: A shipped model's name or a `.keras` file, to fine-tune instead.
        loss: A class in `crack_tf.losses` or `keras.losses`.
        loss_args: Its keyword arguments.
        apsd: The arguments of `with_apsd`, such as `{ weight = 0.2 }`, to add that loss term.
        l2: This times each weight is added to its gradient, which papers that use SGD call weight
            decay. The `weight_decay` of Keras's optimizers is decoupled from the momentum.
        optimizer: A class in `keras.optimizers`.
        optimizer_args: Its keyword arguments, except the learning rate.
        learning_rate: The peak learning rate.
        warm_up: The fraction of the run over which the rate rises linearly.
        schedule: `"cosine"` decay, `"poly"` decay with power 0.9, or `"drops"`, which is step decay
            by a factor of 10.
        drops_at: The fractions of the run at which step decay occurs.
        epochs: The number of times to save and validate.
        steps_per_epoch: The batches per epoch.
        minutes: A wall-clock budget. If it is the tighter limit, the schedule follows the clock.
        batch_size: Examples per batch, over all devices.
        crop_px: A crop's side or `[height, width]`, unless the model has a fixed input size.
        resize_px: Resizes each whole image and mask to this square, for training and validation,
            instead of cropping at the original resolution.
        changes: The augmentations, as in `segmentation_dataset`.
        zoom: The minimum and maximum magnification of a crop.
        faded: The fraction of crops whose cracks lose contrast.
        mosaic: The fraction of a detector's examples that are a mosaic of four images.
        set_weights: Each dataset's sampling weight, by directory name. A dataset that is not named
            gets the mean of these.
        synthetic: The fraction of crops that come from synthetic scenes.
        lookalikes: The fraction of crops that get a synthetic distractor.
        mine_from_epoch: The first epoch with hard-negative mining: crops then favor the model's
            false positives in large images.
        negatives: For a detector, the datasets with no defects except cracks and those they label.
        freeze: Name prefixes of the layers that are not trained.
        freeze_batch_norm: Whether batch normalization layers keep their weights and statistics.
        precision: A Keras dtype policy. `"auto"` is `"mixed_float16"` on a GPU, else `"float32"`.
        cache_gb: The memory budget for decoded images. The rest are streamed from TFRecords.
        seed: Seeds the initial weights and the data pipeline.

    Example:
        >>> recipe = Recipe(model="unet", model_args={"preset": "tiny"}, crop_px=(128, 160))
        >>> train(recipe, "deepcrack", "runs/unet")
    """

    model: str = "fast_unet"
    model_args: dict[str, Any] = field(default_factory=dict)
    start_from: str | Path | None = None
    loss: str = "FocalDice"
    loss_args: dict[str, Any] = field(default_factory=dict)
    optimizer: str = "AdamW"
    optimizer_args: dict[str, Any] = field(default_factory=dict)
    learning_rate: float = 1e-3
    epochs: int = 10
    steps_per_epoch: int = 100
    minutes: float | None = None
    batch_size: int = 8
    crop_px: int | list | tuple = 256
    set_weights: dict[str, float] = field(default_factory=dict)
    synthetic: float = 0.0
    lookalikes: float = 0.0
    mine_from_epoch: int | None = None
    precision: str = "auto"
    cache_gb: float = 2.0
    seed: int = 0
    apsd: dict[str, Any] = field(default_factory=dict)
    l2: float = 0.0
    warm_up: float = 0.02
    schedule: str = "cosine"
    drops_at: list[float] = field(default_factory=list)
    changes: list[str] = field(default_factory=lambda: list(arguments.AUGMENTATIONS))
    negatives: list[str] = field(default_factory=list)
    freeze: list[str] = field(default_factory=list)
    zoom: list[float] = field(default_factory=lambda: list(arguments.DEFAULT_ZOOM_RANGE))
    faded: float = 0.0
    mosaic: float = 0.0
    resize_px: int | None = None
    freeze_batch_norm: bool = False

    def __post_init__(self) -> None:
        for key, annotation in get_type_hints(Recipe).items():
            value = getattr(self, key)
            if isinstance(value, tuple | np.ndarray | np.generic):
                object.__setattr__(self, key, _convert_to_builtin(value))
            self._validate_type(key, annotation)
        self._validate_values()

    @property
    def crop_size(self) -> tuple[int, int]:
        """`(height, width)` of a training example."""
        sides = self.resize_px or self.crop_px
        return (sides, sides) if isinstance(sides, int) else tuple(sides)

    @property
    def step_count(self) -> int:
        """The steps of the whole run, unless `minutes` ends it sooner."""
        return self.epochs * self.steps_per_epoch

    def get_learning_rate(self, progress: float) -> float:
        """Returns the learning rate when the fraction `progress` of the run is complete."""
        decay_factors = {
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
            "poly": (1 - progress) ** 0.9,
            "drops": 0.1 ** sum(progress > fraction for fraction in self.drops_at),
        }
        warm_up_factor = progress / self.warm_up if self.warm_up else 1
        return self.learning_rate * min(warm_up_factor, decay_factors[self.schedule])

    def get_task_name(self) -> TaskName:
        """Returns the task of the starting model, or else of the registered builder."""
        if self.start_from:
            return get_task(load_model(self.start_from))
        return get_model_spec(self.model).task

    def get_modified_keys(self) -> list[str]:
        """Returns the keys whose values differ from the defaults."""
        defaults = asdict(Recipe())
        return [key for key, value in asdict(self).items() if value != defaults[key]]

    def _validate_type(self, key: str, annotation: Any) -> None:
        origin = get_origin(annotation)
        expected_type = origin if origin in (dict, list) else annotation
        value = getattr(self, key)
        is_int_for_float = isinstance(value, int) and issubclass(float, expected_type)
        is_valid = isinstance(value, expected_type) or is_int_for_float
        type_name = getattr(expected_type, "__name__", str(expected_type))
        self._require(key, is_valid and isinstance(value, bool) == (annotation is bool), type_name)

    def _validate_values(self) -> None:
        for key in POSITIVE_KEYS:
            value = getattr(self, key)
            self._require(key, value is None or 0 < value < math.inf, "positive and finite")
        for key in FRACTION_KEYS:
            self._require(key, 0 <= getattr(self, key) < 1, "at least 0 and less than 1")
        for key in ("seed", "cache_gb"):
            self._require(key, getattr(self, key) >= 0, "non-negative")
        for key in ("negatives", "freeze"):
            are_names = all(isinstance(item, str) for item in getattr(self, key))
            self._require(key, are_names, "a list of names")
        self._require("precision", self.precision in PRECISIONS, f"one of {PRECISIONS}")
        self._require("schedule", self.schedule in SCHEDULES, f"one of {SCHEDULES}")

        weights = self.set_weights.values()
        are_weights = _are_numbers(weights) and all(0 <= weight < math.inf for weight in weights)
        self._require("set_weights", are_weights, "a non-negative number for each dataset")
        are_fractions = _are_numbers(self.drops_at) and all(0 < x < 1 for x in self.drops_at)
        is_used = not self.drops_at or self.schedule == "drops"
        expected = 'fractions between 0 and 1, with schedule = "drops"'
        self._require("drops_at", are_fractions and is_used, expected)
        is_apsd = set(self.apsd) <= set(APSD_KEYS) and _are_numbers(self.apsd.values())
        self._require("apsd", is_apsd, f"numbers for a subset of {APSD_KEYS}")

        are_sides = [type(side) is int and side > 0 for side in self.crop_size] == [True, True]
        self._require("crop_px", are_sides, "positive: one side, or a height and a width")
        is_exclusive = not self.resize_px or self.crop_px == Recipe.crop_px
        self._require("crop_px", is_exclusive, "unset when `resize_px` is set")
        has_statistics = bool(self.start_from) or not self.freeze_batch_norm
        self._require("freeze_batch_norm", has_statistics, "false unless `start_from` is set")
        arguments.validate_augmentations(self.changes)
        arguments.validate_zoom_range(self.zoom)

    def _require(self, key: str, condition: bool, expected: str) -> None:
        if not condition:
            raise ValueError(f"`{key}` must be {expected}. Received: {getattr(self, key)!r}.")


def get_inapplicable_keys(task_name: TaskName) -> set[str]:
    """Returns the keys that only other tasks use."""
    return set().union(*TASK_KEYS.values()) - set(TASK_KEYS[task_name])


def validate_task_keys(task_name: TaskName, keys: Iterable[str]) -> None:
    """Raises `ValueError` if one of `keys` would have no effect on this task."""
    for key in sorted(get_inapplicable_keys(task_name).intersection(keys)):
        tasks = " or a ".join(name for name, task_keys in TASK_KEYS.items() if key in task_keys)
        hint = " Its input size is `input_px` in `model_args`." if key.endswith("_px") else ""
        raise ValueError(
            f"`{key}` applies to a {tasks}, but the recipe trains a {task_name}."
            + (hint if task_name == "detector" else "")
        )


def resolve_recipe(recipe: Recipe | str | Path) -> Recipe:
    return recipe if isinstance(recipe, Recipe) else read_recipe(recipe)


def read_recipe(name_or_file: str | Path) -> Recipe:
    """Reads a recipe.

    Args:
        name_or_file: The name of a built-in recipe, a TOML file, or the `run.json` of a run.

    Example:
        >>> recipe = dataclasses.replace(read_recipe("fine_tune"), epochs=3)
    """
    built_in = {path.stem: path for path in sorted(RECIPE_DIRECTORY.glob("*.toml"))}
    path = built_in.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise ValueError(f"Expected a recipe file or one of {list(built_in)}. Received: {path}.")
    try:
        return Recipe(**_read_values(path))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise ValueError(f"{path} is not a valid recipe: {error}") from None


def _read_values(path: Path) -> dict[str, Any]:
    known_keys = [recipe_field.name for recipe_field in fields(Recipe)]
    text = path.read_text("utf-8-sig")
    if path.name == "run.json":
        settings = json.loads(text).get("settings", {})
        values = {key: value for key, value in settings.items() if key in known_keys}
    else:
        values = tomllib.loads(text)
    if not values:
        raise ValueError("it sets no key.")
    for key in values:
        if key not in known_keys:
            similar_keys = difflib.get_close_matches(key, known_keys) or known_keys
            raise ValueError(f"{key!r} is not a key. Expected one of {similar_keys}.")
    return values


def _convert_to_builtin(value: tuple | np.ndarray | np.generic) -> Any:
    """Recipes are compared with their JSON form, which has only lists and Python scalars."""
    if isinstance(value, tuple):
        return [item.item() if isinstance(item, np.generic) else item for item in value]
    return value.tolist()


def _are_numbers(values: Iterable) -> bool:
    return all(isinstance(value, int | float) for value in values)
