"""Sliding-window inference: running a network over an image of any size, one tile at a time.

Tile coordinates are computed with the array module `xp`: NumPy here, and `tf.experimental.numpy`
in an exported graph. Python and the server therefore tile an image identically.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Tiles start on multiples of the network's total stride, so tiling does not shift its grid.
TILE_ALIGNMENT_PX = 32
PATCH_PX = 227  # SqueezeNet's input size.
MAX_SINGLE_PATCH_PX = 320  # An image up to this size, such as SDNET2018's 256 px, is one patch.
PATCH_OVERLAP_PX = 16

type Array = Any  # An array of `xp`, or a Python number.
type PredictTile = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class TilingPolicy:
    """How an image is split into tiles for a segmenter, and how the outputs are stitched.

    Attributes:
        tile_px: Maximum side of a tile.
        fixed_size: Whether every tile is padded to `tile_px`. Otherwise it is padded to a
            multiple of `TILE_ALIGNMENT_PX`.
        blend: Whether overlapping outputs are blended. Otherwise their margins are cropped.
        max_margin_px: Context that is cropped from each side of an output, unless `blend`.

    Example:
        >>> policy = TilingPolicy(tile_px=256)
        >>> red_channel = policy.predict(lambda tile: tile[..., 0], image)
    """

    tile_px: int = 1024
    fixed_size: bool = False
    blend: bool = False
    max_margin_px: int = 32

    @property
    def overlap_px(self) -> int:
        """Minimum overlap of blended tiles."""
        return self.tile_px // 4

    @property
    def margin_px(self) -> int:
        """`max_margin_px`, limited so that at least half of a tile's side is kept."""
        return min(self.max_margin_px, self.tile_px // 4)

    @property
    def input_px(self) -> int | None:
        """Side of the network's input, or `None` if it varies."""
        return self.tile_px if self.fixed_size else None

    def get_padding(self, length: Array) -> Array:
        """Returns the number of pixels to append to a tile's side of `length`."""
        return -length % (self.input_px or TILE_ALIGNMENT_PX)

    def predict(self, predict_tile: PredictTile, image: np.ndarray) -> np.ndarray:
        """Applies `predict_tile` to each tile and returns the stitched `(height, width)` output."""
        if self.blend:
            return predict_blended(predict_tile, image, self.tile_px, self.overlap_px)
        return predict_tiled(predict_tile, image, self.tile_px, self.margin_px)


def get_tile_bounds(length: Array, tile_px: int, margin_px: int, xp: Any = np) -> Array:
    """Returns `(tiles, 4)`: the start and stop of the input slice, then of the output slice."""
    max_stride = (tile_px - 2 * margin_px) // TILE_ALIGNMENT_PX * TILE_ALIGNMENT_PX
    if max_stride < 1:
        raise ValueError(
            f"`tile_px` must exceed twice `margin_px` by at least {TILE_ALIGNMENT_PX}. "
            f"Received: tile_px={tile_px}, margin_px={margin_px}"
        )
    # The first and last tiles have one margin only.
    inner_length = xp.maximum(length - 2 * margin_px, 1)
    tile_count = xp.where(length <= tile_px, 1, _ceil_divide(inner_length, max_stride))
    stride = _ceil_divide(inner_length, tile_count * TILE_ALIGNMENT_PX) * TILE_ALIGNMENT_PX
    input_starts = xp.arange(0, inner_length, stride)
    input_stops = xp.minimum(input_starts + stride + 2 * margin_px, length)
    output_starts = xp.where(input_starts > 0, input_starts + margin_px, input_starts)
    output_stops = xp.where(input_stops < length, input_stops - margin_px, input_stops)
    return xp.stack([input_starts, input_stops, output_starts, output_stops], axis=1)


def get_tile_slices(length: int, tile_px: int, margin_px: int) -> list[tuple[slice, slice]]:
    """Splits one axis into tiles of similar size, and returns their input and output slices.

    The output slices partition the axis. Each input slice extends its output slice by `margin_px`
    on both sides, clipped to the axis.
    """
    if length <= tile_px:
        return [(slice(0, length), slice(0, length))]
    bounds = get_tile_bounds(length, tile_px, margin_px).tolist()
    return [(slice(*tile[:2]), slice(*tile[2:])) for tile in bounds]


def predict_tiled(
    predict: PredictTile, image: np.ndarray, tile_px: int, margin_px: int
) -> np.ndarray:
    """Applies `predict` to overlapping tiles and stitches their centers (overlap-tile strategy).

    Args:
        predict: Maps a `(height, width, 3)` tile to a `(height, width)` output, which may be
            padded at the bottom and right.
        image: `(height, width, 3)` array.
        tile_px: Maximum side of a tile.
        margin_px: Context that is cropped from each side of an output.

    Returns:
        `(height, width)` array with the dtype that `predict` returns.
    """
    height, width = image.shape[:2]
    stitched = np.empty(0)
    for (input_rows, output_rows), (input_columns, output_columns) in itertools.product(
        get_tile_slices(height, tile_px, margin_px), get_tile_slices(width, tile_px, margin_px)
    ):
        output = predict(image[input_rows, input_columns])
        if not stitched.size:
            stitched = np.empty((height, width), output.dtype)
        target = stitched[output_rows, output_columns]
        top = output_rows.start - input_rows.start
        left = output_columns.start - input_columns.start
        target[:] = output[top : top + target.shape[0], left : left + target.shape[1]]
    return stitched


def get_blended_tile_starts(length: Array, tile_px: int, overlap_px: int, xp: Any = np) -> Array:
    """Returns the offsets of evenly spaced full tiles that overlap by at least `overlap_px`."""
    last_start = xp.maximum(length - tile_px, 0)
    step_count = _ceil_divide(last_start, tile_px - overlap_px)
    stride = xp.true_divide(last_start, xp.maximum(step_count, 1))
    starts = xp.multiply(xp.arange(step_count + 1), stride)
    return xp.asarray(xp.around(starts), "int64")


def get_blend_weights(length: Array, starts: Array, xp: Any = np) -> Array:
    """Returns `(tiles, length)` triangular windows, normalized to sum to 1 at each pixel."""
    offsets = xp.arange(length) - starts[:, None]
    tile_length = length - starts[-1]
    edge_distances = xp.minimum(offsets + 1, tile_length - offsets)
    weights = xp.asarray(xp.maximum(edge_distances, 0), "float32")
    return weights / xp.sum(weights, axis=0)


def get_blended_tiles(length: int, tile_px: int, overlap_px: int) -> list[tuple[slice, np.ndarray]]:
    """Returns the slice and the blend weights of each evenly spaced full tile along one axis."""
    starts = get_blended_tile_starts(length, tile_px, overlap_px)
    tiles = [slice(start, start + min(tile_px, length)) for start in starts.tolist()]
    weights = get_blend_weights(length, starts)
    return [(tile, row[tile]) for tile, row in zip(tiles, weights, strict=True)]


def predict_blended(
    predict: PredictTile, image: np.ndarray, tile_px: int, overlap_px: int
) -> np.ndarray:
    """Applies `predict` to overlapping tiles and returns the weighted mean of the outputs.

    In a network with global pooling every output pixel depends on the whole tile, so
    `predict_tiled` would leave seams with any margin.

    Args:
        predict: As for `predict_tiled`, with outputs from 0 to 255.
        image: `(height, width, 3)` array.
        tile_px: Side of a tile.
        overlap_px: Minimum overlap of adjacent tiles.

    Returns:
        `(height, width)` uint8 array.
    """
    height, width = image.shape[:2]
    blended = np.full((height, width), 0.5, np.float32)  # The offset makes the cast round.
    for (rows, row_weights), (columns, column_weights) in itertools.product(
        get_blended_tiles(height, tile_px, overlap_px),
        get_blended_tiles(width, tile_px, overlap_px),
    ):
        output = predict(image[rows, columns])[: len(row_weights), : len(column_weights)]
        blended[rows, columns] += output * np.outer(row_weights, column_weights)
    return blended.astype(np.uint8)


def get_patch_bounds(length: Array, patch_px: int, xp: Any = np) -> tuple[Array, Array]:
    """Returns the offsets of a classifier's patches along one axis, and the patch length."""
    is_single_patch = length <= patch_px * MAX_SINGLE_PATCH_PX // PATCH_PX
    overlap_px = min(PATCH_OVERLAP_PX, patch_px // 4)
    tiled_length = xp.where(is_single_patch, patch_px, length)
    starts = get_blended_tile_starts(tiled_length, patch_px, overlap_px, xp)
    return starts, xp.where(is_single_patch, length, patch_px)


def _ceil_divide(numerator: Array, denominator: Array) -> Array:
    return -(-numerator // denominator)
