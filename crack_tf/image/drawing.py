"""Draws boxes, masks and heat maps on RGB arrays."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np

Color = tuple[int, int, int]

RED = (255, 32, 32)
CLASS_COLORS: dict[str, Color] = {
    "crack": RED,
    "spalling": (255, 200, 0),
    "exposed_rebar": (0, 220, 255),
    "seepage": (40, 100, 255),
    "honeycomb": (60, 210, 60),
    "pitting": (255, 130, 255),
    "cavity": (140, 60, 230),
}
FALLBACK_COLORS: list[Color] = [
    (0, 140, 130), (190, 255, 120), (170, 190, 255), (130, 120, 0), (255, 225, 180), (20, 40, 130),
]  # fmt: skip
FONT = cv2.FONT_HERSHEY_SIMPLEX
OVERLAY_OPACITY = 0.6


def get_class_color(name: str) -> Color:
    """Returns the RGB color of a class. A custom class gets a color from a hash of its name."""
    fallback_index = zlib.crc32(ascii(name).encode()) % len(FALLBACK_COLORS)
    return CLASS_COLORS.get(name, FALLBACK_COLORS[fallback_index])


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray | Sequence[Sequence[float]],
    labels: Sequence[str],
    scores: np.ndarray | Sequence[float] | None = None,
) -> np.ndarray:
    """Draws labeled boxes in place.

    Args:
        image: Contiguous `(height, width, 3)` uint8 RGB array.
        boxes: `(n, 4)` `xyxy` boxes in pixels.
        labels: The class name of each box.
        scores: If given, each box is captioned with its class and score. Otherwise only the first
            box of each class is captioned, so that captions do not cover small boxes.

    Returns:
        `image`.
    """
    size_factor = max(image.shape[:2]) / 800
    thickness, font_scale = max(1, round(3 * size_factor)), max(0.4, 0.6 * size_factor)
    corners = np.reshape(boxes, (-1, 4)).round().astype(int).tolist()
    for (left, top, right, bottom), label in zip(corners, labels, strict=True):
        color = get_class_color(label)
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), color, thickness)
    # Captions are drawn last, so that no rectangle crosses one.
    for index, label in enumerate(labels):
        if scores is None and index > list(labels).index(label):
            continue
        text = label if scores is None else f"{label} {scores[index]:.2f}"
        _draw_caption(image, text, corners[index][:2], get_class_color(label), font_scale)
    return image


def _draw_caption(
    image: np.ndarray, text: str, corner: list[int], color: Color, font_scale: float
) -> None:
    """Draws `text` on a filled rectangle above `corner`, shifted to lie inside the image."""
    thickness, padding = max(1, round(1.5 * font_scale)), round(5 * font_scale)
    (text_width, text_height), baseline = cv2.getTextSize(text, FONT, font_scale, thickness)
    width, height = text_width + 2 * padding, text_height + baseline + padding
    left = max(0, min(corner[0], image.shape[1] - width))
    top = max(0, corner[1] - height)
    image[top : top + height, left : left + width] = color
    luminance = np.dot(color, [0.3, 0.6, 0.1])
    text_color = (0, 0, 0) if luminance > 128 else (255, 255, 255)
    origin = left + padding, top + height - baseline
    cv2.putText(image, text, origin, FONT, font_scale, text_color, thickness, cv2.LINE_AA)


def overlay(image: np.ndarray, mask: np.ndarray, color: Color = RED) -> np.ndarray:
    """Alpha-blends a color into a copy of an image, where a mask is true.

    Args:
        image: `(height, width, 3)` RGB array, 0 to 255.
        mask: `(height, width)` boolean array.
        color: An RGB triple.

    Returns:
        `(height, width, 3)` uint8 array.

    Example:
        >>> overlay(np.zeros((1, 2, 3)), np.array([[True, False]]), (100, 0, 0)).tolist()
        [[[60, 0, 0], [0, 0, 0]]]
    """
    return tint_mask(np.array(image, np.uint8, order="C"), mask, color)


def tint_mask(image: np.ndarray, mask: np.ndarray, color: Color = RED) -> np.ndarray:
    """The in-place form of `overlay`, for a contiguous uint8 image."""
    pixels, indices = image.reshape(-1, 3), np.flatnonzero(mask)
    pixels[indices] = (1 - OVERLAY_OPACITY) * pixels[indices] + OVERLAY_OPACITY * np.array(color)
    return image


def heat_overlay(image: np.ndarray, heat_map: np.ndarray) -> np.ndarray:
    """Alpha-blends red into a copy of an image, in proportion to a heat map.

    Args:
        image: `(height, width, 3)` uint8 RGB array.
        heat_map: 2D array of values from 0 to 1, which is resized to the image.

    Returns:
        `(height, width, 3)` uint8 array.
    """
    alpha = OVERLAY_OPACITY * cv2.resize(heat_map.astype(np.float32), image.shape[1::-1])
    return cv2.blendLinear(image, np.full_like(image, RED), 1 - alpha, alpha)
