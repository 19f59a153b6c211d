"""The loss of each objective. Labels are uint8 maps, as `crops.py` draws them."""

from keras import KerasTensor, ops
from samples import CRACK, HARD_NEGATIVE, MIN_POINT_COUNT, WEIGHT

from crack_tf.inference.verifier import SCORE_CELL_PX

CLASS_MAP_CELL_PX = 32


def max_pool_cells(maps: KerasTensor, cell_px: int, margin_px: int = 0) -> KerasTensor:
    """Returns the maximum of each cell of `(batch, height, width)`, without its margin."""
    _, height, width = maps.shape
    cells = ops.reshape(maps, (-1, height // cell_px, cell_px, width // cell_px, cell_px))
    inner = slice(margin_px, cell_px - margin_px)
    return ops.max(ops.max(cells[:, :, inner], axis=2)[..., inner], axis=3)


def cross_entropy(logits: KerasTensor, target: KerasTensor, weight: KerasTensor) -> KerasTensor:
    """The weighted mean of the binary cross-entropy."""
    losses = ops.softplus(logits) - target * logits
    return ops.sum(losses * weight) / (ops.sum(weight) + 1)


def dice_loss(logits: KerasTensor, target: KerasTensor, weight: KerasTensor) -> KerasTensor:
    """One minus the Dice coefficient of the whole batch."""
    probability = ops.sigmoid(logits)
    intersection = ops.sum(probability * target * weight)
    return 1 - (2 * intersection + 200) / (ops.sum((probability + target) * weight) + 200)


def segmenter_loss(labels: KerasTensor, logits: KerasTensor) -> KerasTensor:
    """Cross-entropy, Dice, and a recall term that weighs a crack by length and not by area."""
    target, weight, logits = labels[..., CRACK] / 255, labels[..., WEIGHT] / 255, logits[..., 0]
    has_crack = ops.cast(max_pool_cells(target, 16, margin_px=4) > 0.6, "float32")
    recall_loss = cross_entropy(max_pool_cells(logits, 16), 1.0, has_crack)
    pixel_loss = cross_entropy(logits, target, weight) + 0.15 * dice_loss(logits, target, weight)
    return pixel_loss + 0.02 * recall_loss


def verifier_loss(labels: KerasTensor, logits: KerasTensor) -> KerasTensor:
    """Cross-entropy of the cells, in which background counts mostly where it resembles a crack."""
    crack, weight, hard_negative = (labels[..., c] / 255 for c in (CRACK, WEIGHT, HARD_NEGATIVE))
    # A cell that a crack only grazes is neither positive nor negative.
    is_positive = ops.cast(max_pool_cells(crack, SCORE_CELL_PX, margin_px=2) > 0.5, "float32")
    is_negative = ops.cast(max_pool_cells(crack + 1 - weight, SCORE_CELL_PX) < 0.2, "float32")
    negative_weight = 0.04 + 2 * max_pool_cells(hard_negative, SCORE_CELL_PX)
    cell_weight = 0.5 * is_positive + is_negative * negative_weight
    return cross_entropy(logits[..., 0], is_positive, cell_weight)


def classifier_loss(labels: KerasTensor, class_maps: KerasTensor) -> KerasTensor:
    """Cross-entropy of the patch's class, and of its class activation map against the mask."""
    crack, cell_logits = labels[..., CRACK] / 255, class_maps[..., 0] - class_maps[..., 1]
    has_mask = ops.max(labels[..., WEIGHT], axis=(1, 2)) / 255
    has_crack = ops.cast(ops.sum(crack, axis=(1, 2)) >= MIN_POINT_COUNT, "float32")
    smoothed = 0.01 + 0.98 * ops.maximum(has_crack, 1 - has_mask)
    logits = ops.mean(cell_logits, axis=(1, 2))
    patch_loss = cross_entropy(logits, smoothed, ops.ones_like(smoothed))

    # Unpadded pooling leaves the map half a cell short of each edge.
    inner = slice(CLASS_MAP_CELL_PX // 2, -CLASS_MAP_CELL_PX // 2)
    target = ops.cast(max_pool_cells(crack[:, inner, inner], CLASS_MAP_CELL_PX) > 0.5, "float32")
    weight = has_mask[:, None, None] * ops.ones_like(target)
    return patch_loss + 0.5 * cross_entropy(cell_logits, target, weight)


LOSSES = {"segmenter": segmenter_loss, "verifier": verifier_loss, "classifier": classifier_loss}
