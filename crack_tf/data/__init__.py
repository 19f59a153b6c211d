"""Label readers, `tf.data` pipelines, public datasets and synthetic scenes."""

from crack_tf.data.anchors import kmeans_anchors
from crack_tf.data.box_samples import synthetic_box_samples
from crack_tf.data.downloading import download
from crack_tf.data.formats.masks import read_mask
from crack_tf.data.keras_adapters import (
    from_keras_cv_dict,
    from_keras_dict,
    to_keras_cv_dict,
    to_keras_cv_predictions,
    to_keras_dict,
)
from crack_tf.data.pipelines.classification import classification_dataset
from crack_tf.data.pipelines.detection import detection_dataset
from crack_tf.data.pipelines.segmentation import segmentation_dataset
from crack_tf.data.samples import synthetic_samples
from crack_tf.data.synthetic import synthetic_scene
from crack_tf.image.io import read_photo

__all__ = [
    "classification_dataset",
    "detection_dataset",
    "download",
    "from_keras_cv_dict",
    "from_keras_dict",
    "kmeans_anchors",
    "read_mask",
    "read_photo",
    "segmentation_dataset",
    "synthetic_box_samples",
    "synthetic_samples",
    "synthetic_scene",
    "to_keras_cv_dict",
    "to_keras_cv_predictions",
    "to_keras_dict",
]
