"""The contract that every architecture must satisfy. Add a new one to `OBJECTIVES`."""

import functools
import importlib.util

import keras
import numpy as np
import pytest
import tensorflow as tf
from drawing import create_cracked_image
from fast_training import reduce_graph_cost
from processes import run_in_subprocess

import crack_tf
from crack_tf.layers.nms import apply_nms
from crack_tf.models.batch_norm_folding import fold_batch_norm
from crack_tf.models.registry import get_model_spec, get_task
from crack_tf.models.saving import copy_model

IMAGES, MASKS = (
    np.stack(item)
    for item in zip(
        create_cracked_image((48, 64), 9), create_cracked_image((48, 64), 30), strict=True
    )
)
IMAGES, MASKS = IMAGES.astype("float32"), MASKS[..., None].astype("float32")
SEGMENTERS = ["fast_unet", "unet", "improved_unet", "st_unet"]
# Each model's loss, and its labels for `IMAGES`.
OBJECTIVES = dict.fromkeys(SEGMENTERS, (crack_tf.losses.FocalDice(), MASKS)) | {
    # Without label smoothing, the softmax saturates and the gradient vanishes.
    "squeezenet": (
        keras.losses.BinaryCrossentropy(label_smoothing=0.1),
        np.eye(2, dtype="float32"),
    ),
    "yolov3": (crack_tf.losses.Yolo(), np.float32([[[0, 5, 64, 17, 0]], [[8, 20, 24, 44, 3]]])),
}
MODELS = list(OBJECTIVES)
# The tests that need one of these models trained are marked `slow`.
SLOW_MODELS = ["unet", "st_unet", "yolov3"]
FAST_MODELS = [name for name in MODELS if name not in SLOW_MODELS]
STEPS = 120
DYNAMIC_IMAGE_SPEC = tf.TensorSpec((None, None, None, 3))


@functools.cache
def train_model(name):
    keras.utils.set_random_seed(0)
    model = getattr(crack_tf.models, name)(preset="tiny")
    loss, labels = OBJECTIVES[name]
    metrics = [crack_tf.metrics.CrackF1()] if name in SEGMENTERS else []
    model.compile(tf.keras.optimizers.Adam(3e-3), loss, metrics=metrics)
    model.optimizer.build(model.trainable_variables)  # Otherwise `fit` traces twice.
    # The signature has no static size, so the gradients must also work with dynamic shapes.
    specs = DYNAMIC_IMAGE_SPEC, tf.TensorSpec([None] * (labels.ndim - 1) + [labels.shape[-1]])
    data = tf.data.Dataset.from_generator(lambda: [(IMAGES, labels)], output_signature=specs)
    # Lagging batch normalization statistics bias a box toward its anchor.
    steps = 2 * STEPS if name == "yolov3" else STEPS
    with reduce_graph_cost():
        model.fit(data.repeat(), steps_per_epoch=steps, shuffle=False, verbose=0)
    return model


def mark_slow_models(names):
    return [pytest.param(x, marks=pytest.mark.slow if x in SLOW_MODELS else ()) for x in names]


@pytest.fixture(scope="module", params=mark_slow_models(MODELS))
def trained(request):
    return train_model(request.param)


def save_trained_models(names, directory):
    """Saves each trained model, with its labels and its outputs for `IMAGES`."""
    for name in names:
        train_model(name).save(directory / f"{name}.keras")
        np.savez(directory / f"{name}.npz", IMAGES, OBJECTIVES[name][1], train_model(name)(IMAGES))


def test_model_overfits_one_batch(trained):
    output, (_, labels) = trained(IMAGES), OBJECTIVES[trained.name]

    if trained.name == "yolov3":
        boxes, _, classes, _ = apply_nms(output, [0.1] * 7)
        assert np.allclose(boxes[:, 0], labels[:, 0, :4], atol=4)
        assert np.array_equal(classes[:, 0], labels[:, 0, 4])
    else:
        assert crack_tf.metrics.CrackF1()(labels, output) > 0.9


def test_one_graph_handles_any_image_size(trained):
    graph = tf.function(trained, input_signature=[DYNAMIC_IMAGE_SPEC], autograph=False)

    for size in [(1, 1), (31, 100), (45, 33)]:
        image = np.random.default_rng(0).uniform(0, 255, (1, *size, 3)).astype("float32")
        with reduce_graph_cost():
            output = graph(image).numpy()

        if trained.name == "yolov3":
            cells = sum(np.ceil(np.divide(size, stride)).prod() for stride in (8, 16, 32))
            assert output.shape == (1, 3 * cells, 5 + 7 + 5)
        else:
            assert output.shape == ((1, *size, 1) if trained.name in SEGMENTERS else (1, 2))
            assert 0 <= output.min() <= output.max() <= 1
        assert np.allclose(output, trained(image), atol=1e-3)


def test_output_is_independent_of_batch_size(trained):
    assert np.allclose(trained(IMAGES)[1:], trained(IMAGES[1:]), atol=1e-4)


def test_every_weight_has_a_gradient(trained):
    with tf.GradientTape() as tape:
        loss = trained.loss(OBJECTIVES[trained.name][1][::-1], trained(IMAGES))
    gradients = tape.gradient(loss, trained.trainable_weights)

    pairs = zip(trained.trainable_weights, gradients, strict=True)
    assert [w.path for w, g in pairs if g is None or not np.any(tf.convert_to_tensor(g))] == []


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_training_step_is_finite(trained, policy):
    model = copy_model(trained, policy)
    # A larger scale could overflow and skip the step. One eager step is cheaper than a trace.
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=16.0)
    model.compile(optimizer, trained.loss, run_eagerly=True)

    assert model.layers[-2].compute_dtype == policy.removeprefix("mixed_")
    assert model.output.dtype == "float32"
    labels = MASKS[:1, :16, :24] if trained.name in SEGMENTERS else OBJECTIVES[trained.name][1][:1]
    assert np.isfinite(model.train_on_batch(IMAGES[:1, :16, :24], labels))
    assert optimizer.inner_optimizer.iterations == 1
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


@pytest.mark.parametrize(
    "names", [FAST_MODELS, pytest.param(SLOW_MODELS, marks=pytest.mark.slow)], ids="+".join
)
def test_models_reload_in_a_new_process_and_resume_training(names, tmp_path):
    save_trained_models(names, tmp_path)

    run_in_subprocess(
        f"""
        for name in {names}:
            images, labels, output = np.load(name + ".npz").values()
            model = keras.saving.load_model(name + ".keras")
            assert np.allclose(model(images), output, atol=1e-5), name
            model.run_eagerly = True
            steps = int(model.optimizer.iterations)
            model.fit(images, labels)
            assert model.optimizer.iterations == steps + 1 > {STEPS}, name
        """,
        tmp_path,
    )


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax_outputs_match_tensorflow(tmp_path):
    save_trained_models(MODELS, tmp_path)

    run_in_subprocess(
        f"""
        for name in {MODELS}:
            images, _, output = np.load(name + ".npz").values()
            model = keras.saving.load_model(name + ".keras", compile=False)
            assert np.allclose(model.predict(images), output, atol=1e-3), name
        """,
        tmp_path,
        KERAS_BACKEND="jax",
        JAX_PLATFORMS="cpu",
        JAX_DISABLE_MOST_OPTIMIZATIONS="1",  # Compiling takes far longer than the one pass.
    )


@pytest.mark.slow
def test_mirrored_strategy_update_matches_single_device(tmp_path):
    np.savez(tmp_path / "batch.npz", images=IMAGES, masks=MASKS)

    run_in_subprocess(
        """
        import tensorflow as tf

        (cpu,) = tf.config.list_physical_devices("CPU")
        logical_devices = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, logical_devices)

        def compute_weight_update(strategy):
            keras.utils.set_random_seed(0)
            with strategy.scope():
                model = crack_tf.models.improved_unet("tiny")
                model.get_layer("head").bias.assign([1.0])  # APSD needs a predicted crack.
                wrapper = crack_tf.models.with_apsd(model, weight=5.0)
                wrapper.compile(keras.optimizers.SGD(0.1), crack_tf.losses.FocalDice())
            before = model.get_weights()[0]
            logs = wrapper.fit(*np.load("batch.npz").values(), batch_size=2).history
            assert logs["hard_apsd"][0] > 0
            return model.get_weights()[0] - before

        single_update = compute_weight_update(tf.distribute.get_strategy())
        mirrored_update = compute_weight_update(tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
        assert np.abs(single_update - mirrored_update).max() < 0.01 * np.abs(single_update).max()
        """,
        tmp_path,
        CUDA_VISIBLE_DEVICES="",
    )


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="There is no GPU")
@pytest.mark.parametrize("name", MODELS)
def test_model_trains_on_a_gpu(name):
    keras.utils.set_random_seed(0)
    with tf.device("GPU:0"):
        model, (loss, labels) = getattr(crack_tf.models, name)(preset="tiny"), OBJECTIVES[name]
        model = crack_tf.models.with_apsd(model) if name in SEGMENTERS else model
        model.compile("adam", loss)
        losses = model.fit(IMAGES, labels, epochs=100, verbose=0).history["loss"]

        assert "GPU" in model(IMAGES).device
    assert losses[-1] < losses[0]


# These models have batch normalization.
@pytest.mark.parametrize("name", mark_slow_models(["fast_unet", "st_unet", "yolov3"]))
def test_batch_norm_folding_preserves_outputs(name):
    model = train_model(name)

    folded = fold_batch_norm(model)

    assert any(isinstance(layer, keras.layers.BatchNormalization) for layer in model.layers)
    assert not any(isinstance(layer, keras.layers.BatchNormalization) for layer in folded.layers)
    assert np.allclose(folded(IMAGES), model(IMAGES), atol=1e-3)


@pytest.mark.parametrize("name", mark_slow_models(MODELS))
def test_xla_inference_matches_eager_execution(name):
    model, images = train_model(name), IMAGES[:1, :33, :40]
    predict = tf.function(model, jit_compile=True, autograph=False)

    assert np.allclose(predict(images), model(images), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "preset"),
    [
        *((name, "tiny") for name in MODELS),
        ("backbone_unet", "MobileNet"),
    ],
)
def test_model_trains_with_jit_compile(name, preset):
    keras.utils.set_random_seed(0)
    spec = get_model_spec(name)
    model = spec.builder(preset)
    loss, labels = OBJECTIVES.get(name, OBJECTIVES["unet"])
    metrics = []
    if spec.task == "segmenter":
        model, metrics = crack_tf.models.with_apsd(model), [crack_tf.metrics.CrackF1()]
    model.compile(keras.optimizers.SGD(1e-3), loss, metrics=metrics, jit_compile=True)
    model.optimizer.build(model.trainable_variables)
    initial_kernel = model.trainable_weights[0].numpy()

    logs = model.train_on_batch(IMAGES, labels, return_dict=True)

    assert model.jit_compile  # Keras disables it, with only a warning, for an unsupported layer.
    assert 0 < logs["loss"] < np.inf
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
    assert not np.array_equal(model.trainable_weights[0], initial_kernel)


@pytest.mark.parametrize("name", SEGMENTERS)
def test_segmenter_accepts_num_classes_and_input_shape(name):
    model = get_model_spec(name).builder("tiny", num_classes=3, input_shape=(21, 34, 1))

    probabilities = np.asarray(model(IMAGES[:1, :21, :34, :1]))

    assert model.output_shape[1:] == probabilities.shape[1:] == (21, 34, 3)
    assert np.allclose(probabilities.sum(axis=-1), 1, atol=1e-5)
    assert np.all(probabilities.argmax(axis=-1) == 0)  # The bias favors the background.
    assert get_task(model) == "segmenter"


@pytest.mark.parametrize("name", mark_slow_models(MODELS))
def test_registered_task_matches_the_built_model(name):
    assert get_model_spec(name).task == get_task(train_model(name))


@pytest.mark.parametrize("name", MODELS)
def test_unknown_preset_error_lists_the_presets(name):
    with pytest.raises(ValueError, match=r"tiny.*'huge'"):
        get_model_spec(name).builder(preset="huge")
