"""Figures of samples, predictions and training curves, and overlays as arrays."""

from crack_tf.image.drawing import heat_overlay, overlay
from crack_tf.plots.batches import plot_predictions, plot_samples
from crack_tf.plots.history import plot_history
from crack_tf.plots.patches import plot_pictures

__all__ = [
    "heat_overlay",
    "overlay",
    "plot_history",
    "plot_pictures",
    "plot_predictions",
    "plot_samples",
]
