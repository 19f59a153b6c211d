"""Model builders. Each returns a plain `keras.Model` that takes RGB images from 0 to 255."""

from crack_tf.models.apsd_wrapper import with_apsd
from crack_tf.models.backbone_unet import backbone_unet
from crack_tf.models.batch_norm_folding import fold_batch_norm
from crack_tf.models.crack_verifier import verifier
from crack_tf.models.fast_unet import fast_unet
from crack_tf.models.registry import class_names, list_models, register_model
from crack_tf.models.saving import load_model, load_pretrained
from crack_tf.models.squeezenet import squeezenet
from crack_tf.models.swin_unet import st_unet
from crack_tf.models.unets import improved_unet, unet
from crack_tf.models.yolo import yolov3

__all__ = [
    "backbone_unet",
    "class_names",
    "fast_unet",
    "fold_batch_norm",
    "improved_unet",
    "list_models",
    "load_model",
    "load_pretrained",
    "register_model",
    "squeezenet",
    "st_unet",
    "unet",
    "verifier",
    "with_apsd",
    "yolov3",
]
