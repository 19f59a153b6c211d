import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import applications, layers

from crack_tf.models import backbone_unet, load_model
from crack_tf.models.backbone_unet import affine_preprocessing
from crack_tf.models.saving import copy_model

IMAGES = np.random.default_rng(0).uniform(0, 255, (1, 77, 90, 3)).astype("float32")


def build_unpadded_backbone():
    """Has 4, 5 and 6 channels at strides 2, 4 and 8, and ends in a classifier."""
    x = image = keras.Input((None, None, 3))
    for channels in (4, 5, 6):
        x = layers.Conv2D(9, 3, strides=2)(x)
        x = layers.Conv2D(channels, 3)(x)
    return keras.Model(image, layers.Dense(2)(layers.GlobalAveragePooling2D(keepdims=True)(x)))


def get_skip_channels(model):
    return [output.shape[-1] for output in model.get_layer("backbone").outputs]


@pytest.mark.parametrize("family", ["resnet", "densenet", "mobilenet_v2", "efficientnet"])
def test_preprocessing_convolution_matches_preprocess_input(family):
    preprocess_input = getattr(applications, family).preprocess_input
    image = keras.Input((None, None, 3))

    model = keras.Model(image, affine_preprocessing(image, preprocess_input))

    assert np.allclose(model(IMAGES), preprocess_input(IMAGES.copy()), atol=1e-3)
    assert model.trainable_weights == []


def test_custom_backbone_is_shared_and_the_model_reloads_in_safe_mode(tmp_path):
    backbone = build_unpadded_backbone()
    model = backbone_unet(backbone, preprocess_input=lambda x: x / 255, num_classes=3)

    copy_model(model).save(tmp_path / "model.keras")
    loaded = load_model(tmp_path / "model.keras")
    predict = tf.function(loaded, input_signature=[tf.TensorSpec((None, None, None, 3))])

    assert get_skip_channels(model) == [4, 5, 6]
    assert model.trainable_weights[0] is backbone.trainable_weights[0]
    assert predict(IMAGES).shape == (1, 77, 90, 3)
    assert np.allclose(predict(IMAGES), model(IMAGES), atol=1e-5)


def test_skip_is_the_block_output_and_not_a_branch_of_the_next_block():
    image = keras.Input((None, None, 3))
    block_output = layers.Conv2D(4, 1, strides=2)(image)
    branch = layers.Conv2D(5, 1, strides=2)(layers.Conv2D(9, 1)(block_output))
    output = layers.Add()([branch, layers.Conv2D(5, 1, strides=2)(block_output)])

    model = backbone_unet(keras.Model(image, output), preprocess_input=lambda x: x)

    assert get_skip_channels(model) == [4, 5]


def test_patch_tokens_are_reshaped_to_a_grid_without_the_class_token():
    image = keras.Input((32, 48, 3))
    patches = layers.Conv2D(7, 8, strides=8)(image)
    tokens = layers.ZeroPadding1D((1, 0))(layers.Reshape((4 * 6, 7))(patches))

    model = backbone_unet(keras.Model(image, tokens), preprocess_input=lambda x: x)

    images = IMAGES[:, :32, :48]
    (features,) = keras.tree.flatten(model.get_layer("backbone")(images))
    assert np.array_equal(features, keras.Model(image, patches)(images))
    assert model(images).shape == (1, 32, 48, 1)


@pytest.mark.parametrize(
    ("name", "skip_channels"),
    [
        ("MobileNet", [64, 128, 256, 512, 1024]),
        pytest.param("VGG16", [128, 256, 512, 512, 512], marks=pytest.mark.slow),
        pytest.param("ResNet50", [64, 256, 512, 1024, 2048], marks=pytest.mark.slow),
        pytest.param("MobileNetV2", [96, 144, 192, 576, 1280], marks=pytest.mark.slow),
        pytest.param("EfficientNetB0", [96, 144, 240, 672, 1280], marks=pytest.mark.slow),
        pytest.param("InceptionV3", [64, 192, 288, 768, 2048], marks=pytest.mark.slow),
        pytest.param("ConvNeXtTiny", [96, 192, 384, 768], marks=pytest.mark.slow),
    ],
)
def test_keras_application_provides_skips_at_every_stride(name, skip_channels):
    model = backbone_unet(name)

    assert model(IMAGES).shape == (1, 77, 90, 1)
    assert get_skip_channels(model) == skip_channels


def test_keras_hub_backbones_are_supported(tmp_path):
    keras_hub = pytest.importorskip("keras_hub")
    converter = keras_hub.layers.ImageConverter(scale=1 / 255, offset=-0.5, image_size=(16, 16))
    resnet = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[7],
        stackwise_num_filters=[64, 16, 24],
        stackwise_num_blocks=[1, 1, 1],
        stackwise_num_strides=[1, 2, 2],
        block_type="basic_block",
    )
    vit = keras_hub.models.ViTBackbone(
        image_shape=(64, 64, 3), patch_size=16, num_layers=1, num_heads=2, hidden_dim=8, mlp_dim=8
    )

    for backbone, skip_channels in [(resnet, [64, 16, 24]), (vit, [8])]:
        model, images = backbone_unet(backbone, preprocess_input=converter), IMAGES[:, :64, :64]
        model.save(tmp_path / "model.keras")

        assert get_skip_channels(model) == skip_channels
        assert model(images).shape == (1, 64, 64, 1)
        assert np.allclose(load_model(tmp_path / "model.keras")(images), model(images))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backbone": "resnet50"}, r"'ResNet50'.*backbone='resnet50'"),
        ({}, "`preprocess_input` is required"),
        ({"preprocess_input": np.sqrt}, "must be affine"),
        ({"imagenet": True}, "keeps its own weights"),
        ({"backbone": layers.Dense(1)}, "Functional model"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        backbone_unet(**{"backbone": build_unpadded_backbone()} | arguments)
