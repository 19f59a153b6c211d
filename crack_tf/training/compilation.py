"""Building the model, optimizer and loss that a recipe names."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import keras

from crack_tf import losses
from crack_tf.models.registry import get_model_spec
from crack_tf.models.saving import copy_model, load_model
from crack_tf.training.distribution import has_gpu
from crack_tf.training.recipe import Recipe
from crack_tf.training.tasks.base import Task


def build_compiled_model(recipe: Recipe, task: Task) -> keras.Model:
    """Returns the model that a run starts with."""
    keras.utils.set_random_seed(recipe.seed)
    if recipe.start_from:
        model = load_model(recipe.start_from)
    else:
        builder = get_model_spec(recipe.model).builder
        model = _call_with_arguments(builder, task.get_builder_args() | recipe.model_args)

    policy = _resolve_precision(recipe)
    model = copy_model(model, policy)
    for layer in get_frozen_layers(model, recipe):
        layer.trainable = False
    model = task.prepare_for_training(model)

    optimizer = create_optimizer(recipe)
    if policy == "mixed_float16":  # Without loss scaling, small gradients underflow to 0.
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    model.compile(optimizer, create_loss(recipe), metrics=task.create_metrics(model))
    optimizer.build(model.trainable_variables)  # Otherwise `fit` traces its graph twice.
    return model


def get_frozen_layers(model: keras.Model, recipe: Recipe) -> list[keras.Layer]:
    """Returns the layers of `model` that `recipe` excludes from training."""
    frozen_layers = _find_batch_norm_layers(model) if recipe.freeze_batch_norm else []
    for prefix in recipe.freeze:
        layers = [layer for layer in model.layers if layer.name.startswith(prefix)]
        if not layers:
            raise ValueError(f"`freeze` has {prefix!r}, but no layer name starts with it.")
        frozen_layers += layers
    return frozen_layers


def _find_batch_norm_layers(layer: keras.Layer) -> list[keras.Layer]:
    if isinstance(layer, keras.Model):
        return [found for child in layer.layers for found in _find_batch_norm_layers(child)]
    return [layer] if isinstance(layer, keras.layers.BatchNormalization) else []


def compile_for_validation(model: keras.Model, task: Task) -> None:
    """Sets the loss and the metrics. XLA stays off, as it would recompile for each tile size."""
    jit_compile = False if keras.backend.backend() == "tensorflow" else "auto"
    loss, metrics = create_loss(task.recipe), task.create_metrics(model)
    model.compile(loss=loss, metrics=metrics, jit_compile=jit_compile)


def get_policy_name(model: keras.Model) -> str:
    """Returns the mixed-precision policy that any layer of `model` has, or else `"float32"`."""
    names = (
        get_policy_name(layer) if isinstance(layer, keras.Model) else layer.dtype_policy.name
        for layer in model.layers
    )
    return next((name for name in names if name != "float32"), "float32")


def _resolve_precision(recipe: Recipe) -> str:
    if recipe.precision != "auto":
        return recipe.precision
    return "mixed_float16" if has_gpu() else "float32"


def create_optimizer(recipe: Recipe) -> keras.optimizers.Optimizer:
    arguments = recipe.optimizer_args | {"learning_rate": float(recipe.learning_rate)}
    return _call_with_arguments(_find_class(recipe.optimizer, keras.optimizers), arguments)


def create_loss(recipe: Recipe) -> keras.losses.Loss:
    return _call_with_arguments(_find_class(recipe.loss, losses, keras.losses), recipe.loss_args)


def _find_class(name: str, *modules: ModuleType) -> type:
    for module in modules:
        if inspect.isclass(found := getattr(module, name, None)):
            return found
    module_names = " or ".join(module.__name__ for module in modules)
    raise ValueError(f"Expected the name of a class in {module_names}. Received: {name!r}.")


def _call_with_arguments(function: Callable, arguments: dict[str, Any]) -> Any:
    try:
        return function(**arguments)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Invalid arguments for {function.__name__}: {error}") from error
