"""Verification of a segmenter's crack candidates by a second network that sees more context.

This is a two-stage cascade: the segmenter proposes connected components, and the verifier rejects
those that are joints, cables, scratches or ink.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import keras
import numpy as np

from crack_tf.image.tiling import Array
from crack_tf.inference.model_source import ModelSource
from crack_tf.inference.multiscale import cover_with_windows, find_nonzero
from crack_tf.inference.network import Network, NetworkSpec
from crack_tf.inference.postprocessing import DEFAULT_SETTINGS, PostprocessingSettings
from crack_tf.models.crack_verifier import CELL_SIZE_PX, OUTPUT_LAYER_NAME
from crack_tf.models.saving import list_pretrained_models

SHIPPED_VERIFIER = "verifier"
DOWNSCALE_FACTOR = 2
# These are in pixels of the full-size image.
SCORE_CELL_PX = DOWNSCALE_FACTOR * CELL_SIZE_PX
BACKBONE_STRIDE_PX = 2 * SCORE_CELL_PX
BLOCK_PX = 2 * BACKBONE_STRIDE_PX
MARGIN_PX = 2 * BACKBONE_STRIDE_PX


@dataclass(frozen=True)
class ScoreMap:
    """The verifier's probability for each `SCORE_CELL_PX` cell; 0 where it did not run."""

    cells: np.ndarray

    def sample(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Returns the scores at pixel coordinates, which are clipped to the map."""
        row_count, column_count = self.cells.shape
        cell_rows = (rows // SCORE_CELL_PX).astype(int).clip(0, row_count - 1)
        cell_columns = (columns // SCORE_CELL_PX).astype(int).clip(0, column_count - 1)
        return self.cells[cell_rows, cell_columns]


class Verifier:
    """Runs a model from `models.verifier` on windows around the candidates of a mask.

    Example:
        >>> candidates = find_cracks(Segmenter("fast_unet"), image)
        >>> mask, scores = Verifier("verifier").verify(image, candidates)
    """

    def __init__(self, model: ModelSource) -> None:
        self.network = Network(model, build_verifier_spec)
        self.name = self.network.name
        self.digest = self.network.digest

    def verify(
        self,
        image: np.ndarray,
        mask: np.ndarray,
        settings: PostprocessingSettings = DEFAULT_SETTINGS,
    ) -> tuple[np.ndarray, ScoreMap]:
        """Returns `mask` without the rejected candidates, and the scores."""
        scores = self(image, mask)
        return remove_rejected_components(mask, scores, settings), scores

    def __call__(self, image: np.ndarray, mask: np.ndarray) -> ScoreMap:
        """Scores the cells of a `(height, width, 3)` uint8 image near a boolean mask."""
        blocks = np.zeros([math.ceil(side / BLOCK_PX) for side in mask.shape], bool)
        rows, columns = find_nonzero(mask)
        blocks[rows // BLOCK_PX, columns // BLOCK_PX] = True

        cells = np.zeros([math.ceil(side / SCORE_CELL_PX) for side in mask.shape], np.float32)
        cells_per_block = BLOCK_PX // SCORE_CELL_PX
        for block_rows, block_columns in cover_with_windows(blocks):
            top = max(block_rows.start * BLOCK_PX - MARGIN_PX, 0)
            left = max(block_columns.start * BLOCK_PX - MARGIN_PX, 0)
            bottom = block_rows.stop * BLOCK_PX + MARGIN_PX
            right = block_columns.stop * BLOCK_PX + MARGIN_PX
            scores = self._predict_window(image[top:bottom, left:right])

            first_row = block_rows.start * cells_per_block
            first_column = block_columns.start * cells_per_block
            target = cells[
                first_row : block_rows.stop * cells_per_block,
                first_column : block_columns.stop * cells_per_block,
            ]
            scores = scores[first_row - top // SCORE_CELL_PX :]
            scores = scores[:, first_column - left // SCORE_CELL_PX :]
            target[:] = scores[: target.shape[0], : target.shape[1]]
        if np.isnan(cells).any():
            raise ValueError(f"Verifier {self.name!r} returned NaN in its scores.")
        return ScoreMap(cells)

    def _predict_window(self, window: np.ndarray) -> np.ndarray:
        bottom, right = (-side % BACKBONE_STRIDE_PX for side in window.shape[:2])
        padded = cv2.copyMakeBorder(window, 0, bottom, 0, right, cv2.BORDER_REFLECT)
        scale = 1 / DOWNSCALE_FACTOR
        half_size = cv2.resize(padded, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return self.network(half_size[None])[0, :, :, 0]


def build_verifier_spec(model: keras.Model) -> NetworkSpec:
    if model.layers[-1].name != OUTPUT_LAYER_NAME:
        raise ValueError(f"`verifier` must be built by `models.verifier`. Received: {model.name}")
    return NetworkSpec(model, (1, None, None, 3), {}, is_aligned=True)


def get_default_verifier(segmenter: ModelSource) -> str | None:
    """Returns the shipped verifier's name for a shipped segmenter, and `None` for any other.

    The verifier has not seen the surfaces that a user's model was trained on, so it could reject
    that model's true cracks.
    """
    is_shipped = isinstance(segmenter, str) and segmenter in list_pretrained_models()
    return SHIPPED_VERIFIER if is_shipped else None


def remove_rejected_components(
    mask: np.ndarray, scores: ScoreMap, settings: PostprocessingSettings = DEFAULT_SETTINGS
) -> np.ndarray:
    """Returns a copy of a boolean mask without the groups that `is_group_accepted` rejects."""
    cell_px = settings.cell_px
    rows, columns = find_nonzero(mask)
    occupied = np.zeros([math.ceil(side / cell_px) for side in mask.shape], np.uint8)
    occupied[rows // cell_px, columns // cell_px] = 1
    gap_kernel = np.ones((settings.max_gap_cells + 1,) * 2)
    group_count, group_labels = cv2.connectedComponents(cv2.dilate(occupied, gap_kernel))

    # A mean over cells weighs each stretch by its length. One over pixels would favor wide ones.
    cell_rows, cell_columns = np.nonzero(occupied)
    groups = group_labels[cell_rows, cell_columns].astype(int)
    cell_scores = scores.sample(cell_rows * cell_px, cell_columns * cell_px)
    score_sums = np.bincount(groups, cell_scores, minlength=group_count)
    cell_counts = np.bincount(groups, minlength=group_count)
    pixel_groups = group_labels[rows // cell_px, columns // cell_px].astype(int)
    pixel_counts = np.bincount(pixel_groups, minlength=group_count)
    is_accepted = is_group_accepted(score_sums, pixel_counts, cell_counts, settings)

    verified = np.zeros(mask.shape, bool)
    verified[rows, columns] = is_accepted[pixel_groups]
    return verified


def is_group_accepted(
    score_sums: Array, pixel_counts: Array, cell_counts: Array, settings: PostprocessingSettings
) -> Array:
    """Returns whether each group's mean score reaches the threshold for its fill.

    The arguments are NumPy arrays, or float tensors in an exported graph.
    """
    cell_areas = settings.cell_px**2 * cell_counts
    is_wide = pixel_counts > settings.verifier_wide_fill * cell_areas
    return (
        (score_sums >= settings.verifier_threshold * cell_counts)
        | (is_wide & (score_sums >= settings.verifier_wide_threshold * cell_counts))
        | (pixel_counts > settings.verifier_max_fill * cell_areas)
    )
