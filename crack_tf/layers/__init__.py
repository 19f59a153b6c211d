"""Keras layers. They use only `keras.ops`, so they run on any backend.

The exception is `nms`, which needs TensorFlow and is therefore not imported here.
"""

from crack_tf.layers.apsd_loss import APSD, apsd
from crack_tf.layers.cbam import CBAM
from crack_tf.layers.deformable_conv import DeformableConv2D
from crack_tf.layers.fire_module import fire
from crack_tf.layers.grids import YoloGrids, decode_boxes
from crack_tf.layers.named_softmax import NamedSoftmax, SelectChannel
from crack_tf.layers.padding import CentreCropLike, CropLike, MirrorPad, PadToAtLeast
from crack_tf.layers.preprocessing import Grey, LaplacianSharpen
from crack_tf.layers.soft_pooling import SoftPool2D, soft_pool
from crack_tf.layers.st_modules import FCM, RAM, SIM
from crack_tf.layers.swin import SwinBlock, WindowAttention
from crack_tf.layers.upsampling import DoubleBilinear, PixelShuffle, ResizeLike
from crack_tf.layers.weight_standardization import StandardisedConv2D

__all__ = [
    "APSD",
    "CBAM",
    "FCM",
    "RAM",
    "SIM",
    "CentreCropLike",
    "CropLike",
    "DeformableConv2D",
    "DoubleBilinear",
    "Grey",
    "LaplacianSharpen",
    "MirrorPad",
    "NamedSoftmax",
    "PadToAtLeast",
    "PixelShuffle",
    "ResizeLike",
    "SelectChannel",
    "SoftPool2D",
    "StandardisedConv2D",
    "SwinBlock",
    "WindowAttention",
    "YoloGrids",
    "apsd",
    "decode_boxes",
    "fire",
    "soft_pool",
]
