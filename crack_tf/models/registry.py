"""The registry of model builders, and the task and classes of a built model."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import keras

from crack_tf.class_names import CRACK, normalize_class_name
from crack_tf.layers import NamedSoftmax, SelectChannel, YoloGrids

TaskName = Literal["segmenter", "classifier", "detector"]


@dataclass(frozen=True)
class ModelSpec:
    """A registered builder. See `register_model` for the fields."""

    name: str
    task: TaskName
    builder: Callable[..., keras.Model]
    presets: Mapping[str, Any] | None = None

    def get_input_px(self, model_args: Mapping[str, Any]) -> int:
        """Returns the `input_px` of the detector that `builder(**model_args)` would build."""
        parameters = inspect.signature(self.builder).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        arguments = defaults | dict(model_args)
        if arguments.get("input_px"):
            return arguments["input_px"]
        if self.presets is None:
            raise ValueError(
                f"Detector {self.name!r} has no default `input_px`. Pass it in `model_args`."
            )
        return get_preset(self.presets, arguments["preset"]).input_px


_MODEL_SPECS: dict[str, ModelSpec] = {}


def register_model[Builder: Callable[..., keras.Model]](
    task: TaskName, presets: Mapping[str, Any] | None = None
) -> Callable[[Builder], Builder]:
    """Returns a decorator that makes a builder available to recipes, under the builder's name.

    Registering a name again replaces the builder, so a notebook cell can be rerun.

    Args:
        task: `"segmenter"`, `"classifier"` or `"detector"`. A classifier's builder must accept
            `class_names` and end in `NamedSoftmax`. A detector's must accept `class_names`,
            `anchors` and `input_px`, and end in `YoloGrids`.
        presets: For a detector whose default `input_px` depends on its `preset` argument, the
            presets by name, each with an `input_px` attribute.

    Example:
        >>> @register_model("classifier")
        ... def linear_classifier(class_names):
        ...     image = keras.Input((None, None, 3))
        ...     features = keras.layers.GlobalAveragePooling2D()(image)
        ...     logits = keras.layers.Dense(len(class_names))(features)
        ...     return keras.Model(image, NamedSoftmax(class_names)(logits))
    """
    if task not in get_args(TaskName):
        raise ValueError(f"`task` must be one of {get_args(TaskName)}. Received: task={task!r}")

    def register_builder(builder: Builder) -> Builder:
        _MODEL_SPECS[builder.__name__] = ModelSpec(builder.__name__, task, builder, presets)
        return builder

    return register_builder


def list_models(task: TaskName | None = None) -> list[str]:
    """Returns the sorted names of the registered builders, optionally only those for `task`."""
    return sorted(name for name, spec in _MODEL_SPECS.items() if task in (None, spec.task))


def get_model_spec(name: str) -> ModelSpec:
    """Returns the registered builder called `name`, with its task."""
    if name not in _MODEL_SPECS:
        raise ValueError(f"`model` must be one of {list_models()}. Received: model={name!r}")
    return _MODEL_SPECS[name]


def get_preset[Preset](presets: Mapping[str, Preset], preset: str) -> Preset:
    """Returns the hyperparameters called `preset`."""
    if preset not in presets:
        raise ValueError(f"`preset` must be one of {list(presets)}. Received: preset={preset!r}")
    return presets[preset]


def get_output_layer(model: keras.Model) -> keras.Layer:
    """Returns the last layer of `model`, descending into nested models."""
    last_layer = model.layers[-1]
    return get_output_layer(last_layer) if isinstance(last_layer, keras.Model) else last_layer


def get_task(model: keras.Model) -> TaskName:
    """Infers the task from the output layer, so it also works for a model loaded from a file."""
    output_layer = get_output_layer(model)
    if isinstance(output_layer, YoloGrids):
        return "detector"
    if isinstance(output_layer, NamedSoftmax) and len(getattr(model, "output_shape", ())) != 4:
        return "classifier"
    return "segmenter"


def class_names(model: keras.Model) -> list[str]:
    """Returns the class names stored in a classifier, a detector or a multi-class segmenter.

    Args:
        model: A model that ends in `NamedSoftmax` or `YoloGrids`.

    Returns:
        The names, in the order of the model's outputs.

    Example:
        >>> class_names(crack_tf.load_pretrained("squeezenet"))
        ['crack', 'no_crack']
    """
    output_layer = get_output_layer(model)
    if not isinstance(output_layer, NamedSoftmax | YoloGrids):
        raise ValueError(
            f"Model {model.name!r} stores no class names. Expected its output layer to be "
            f"NamedSoftmax or YoloGrids. Received: {type(output_layer).__name__}"
        )
    return list(output_layer.class_names)


def get_crack_channel(model: keras.Model) -> int:
    """Returns the index of the crack class in a segmenter's output.

    Raises:
        ValueError: If the output has several channels, and not exactly one is named as crack.
    """
    if model.output_shape[-1] == 1:
        return 0
    names = class_names(model) if isinstance(get_output_layer(model), NamedSoftmax) else []
    channels = [index for index, name in enumerate(names) if normalize_class_name(name) == CRACK]
    if len(channels) != 1:
        raise ValueError(
            f"Segmenter {model.name!r} must have one output channel, or exactly one class named "
            f"{CRACK!r}. Pass `class_names` to its builder, or end it in `layers.NamedSoftmax`. "
            f"Received: output_shape={model.output_shape}, class_names={names}"
        )
    return channels[0]


def select_crack_channel(model: keras.Model) -> keras.Model:
    """Returns a segmenter that shares the weights of `model` and outputs only its crack class.

    Args:
        model: A segmenter. If it has one output channel, it is returned unchanged.

    Returns:
        A model with `(batch, height, width, 1)` outputs.

    Example:
        >>> model = fast_unet(class_names=["background", "spalling", "crack"])
        >>> select_crack_channel(model).output_shape
        (None, None, None, 1)
    """
    channel = get_crack_channel(model)
    if model.output_shape[-1] == 1:
        return model
    crack_probabilities = SelectChannel(channel, name="crack_channel")(model.outputs[0])
    return keras.Model(model.inputs[0], crack_probabilities, name=model.name)
