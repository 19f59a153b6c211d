"""Random augmented crops from a mixture of real and generated images."""

from pathlib import Path

import augmentation
import cv2
import numpy as np
from runs import Run
from samples import CRACK, HARD_NEGATIVE, PATCH_SETS, Sample, build_sample, load_set

from crack_tf.data.synthetic import add_lookalikes, synthetic_scene
from crack_tf.inference.segmenter import Segmenter

GENERATED_SETS = ("synthetic", "masonry")
# Sets with cracks that are thin and tightly labelled, which can be pasted onto other images.
DONOR_SETS = ("bridges", "bridges", "deepcrack", "uav75")
DRAWN_NEGATIVE_LEVEL = 70


def warp_sample(
    sample: Sample, center: np.ndarray, run: Run, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cuts a square around `center`: pixel-exact, or with a random rotation and zoom."""
    side_px, angle, zoom, draw = run.crop_px, 0.0, 1.0, rng.random()
    if draw > 0.45:
        angle = rng.uniform(0, 2 * np.pi)
        is_close_up = draw > 1 - run.close_up_fraction
        zoom = augmentation.sample_log_uniform(rng, *((1.7, 4) if is_close_up else (0.45, 1.7)))
        # Otherwise most of the crop would be reflections.
        zoom = max(zoom, min(0.45 * side_px / min(sample.pyramid[0][0].shape[:2]), 1))
    # Interpolation skips hairlines when it shrinks by much, so it starts from half size.
    level = int(zoom < 0.7)
    image, labels = sample.pyramid[level]
    zoom, center = zoom * 2**level, center / 2**level

    extent = np.array(image.shape[1::-1]) - 1
    margin = np.minimum(0.35 * side_px / zoom, extent / 2)
    cosine, sine = np.cos(angle) / zoom, np.sin(angle) / zoom
    linear = np.array([[cosine, -sine], [sine, cosine]])
    origin = np.clip(center, margin, extent - margin) - linear @ np.full(2, side_px / 2)
    corners = origin.round() + (side_px - 1) * np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) @ linear.T
    low, high = np.floor(corners.min(axis=0)).astype(int), np.ceil(corners.max(axis=0)).astype(int)
    matrix = np.column_stack([linear, origin.round() - low])

    def warp_array(array: np.ndarray) -> np.ndarray:
        # Padding first is several times faster than a warp with a reflected border.
        (left, top), (right, bottom) = (-low).clip(0), (high - extent).clip(0)
        region = array[low[1] + top : high[1] + 1, low[0] + left : high[0] + 1]
        region = cv2.copyMakeBorder(region, top, bottom, left, right, cv2.BORDER_REFLECT)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpAffine(region, matrix, (side_px, side_px), flags=flags) if angle else region

    return warp_array(image), warp_array(labels)


class CropSampler:
    """Draws the examples of a run."""

    def __init__(self, data_directory: Path, run: Run, segmenter: Segmenter) -> None:
        self.run = run
        self.sets = {
            name: [] if name in GENERATED_SETS else load_set(data_directory, name, style, segmenter)
            for name, (_, style) in run.mixture.items()
        }

    def generate_sample(self, set_name: str, rng: np.random.Generator) -> Sample:
        if set_name == "masonry":
            texture, _ = self.cut_crop(self.choose_sample("sound", rng), rng, 0)
            image, mask = augmentation.generate_masonry(texture, rng)
            return build_sample(image, mask > 127, "tight")
        width_px = augmentation.sample_log_uniform(rng, 8, 130) if rng.random() < 0.25 else None
        size, seed = (self.run.crop_px, self.run.crop_px), int(rng.integers(10**6, 2**31))
        scene = synthetic_scene(size, seed=seed, width_px=width_px)
        return build_sample(scene.photo, scene.mask, "tight")

    def choose_sample(self, set_name: str, rng: np.random.Generator) -> Sample:
        samples = self.sets[set_name]
        # Generating is slow, so each scene serves for several crops.
        if set_name in GENERATED_SETS and (not samples or rng.random() < 0.2):
            samples[:] = [*samples[-15:], self.generate_sample(set_name, rng)]
        return samples[rng.integers(len(samples))]

    def cut_crop(
        self, sample: Sample, rng: np.random.Generator, crack_fraction: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cuts near a crack, or else near a mined false positive or a strong edge."""
        if len(sample.crack_points) and rng.random() < crack_fraction:
            points = sample.crack_points
        elif len(sample.false_positive_points) and rng.random() < self.run.mined_fraction:
            points = sample.false_positive_points
        else:
            points = sample.edge_points
        center = rng.choice(points) + rng.uniform(-0.3, 0.3, 2) * self.run.crop_px
        return warp_sample(sample, center, self.run, rng)

    def paste_crack(
        self, image: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Copy-paste augmentation, so that no background implies the absence of cracks."""
        donor, labels = self.cut_crop(self.choose_sample(rng.choice(DONOR_SETS), rng), rng, 1.0)
        mask = np.ascontiguousarray(labels[..., CRACK])
        if cv2.erode(mask, np.ones((14, 14))).max() > 127:  # Too wide to separate from its surface.
            return image, np.zeros_like(mask)
        transmittance = augmentation.estimate_transmittance(donor, mask)
        background = cv2.blur(image[..., 1], (9, 9))
        texture = cv2.mean(cv2.absdiff(image[..., 1], background), mask)[0]
        contrast = cv2.mean((1 - transmittance) * background, mask)[0]
        if contrast < 2 * texture:  # It would be invisible.
            return image, np.zeros_like(mask)
        is_lit = background > 45
        return augmentation.multiply_image(image, transmittance), mask * is_lit

    def draw_example(self, rng: np.random.Generator) -> np.ndarray:
        """Returns a `(crop_px, crop_px, 6)` uint8 array: RGB, then the label channels."""
        fractions = [fraction for fraction, _ in self.run.mixture.values()]
        set_name = str(rng.choice(list(self.sets), p=fractions))
        draw = self.draw_patch if set_name in PATCH_SETS else self.draw_crop
        image, labels = draw(self.choose_sample(set_name, rng), rng)
        example = np.rot90(np.dstack([image, labels]), rng.integers(4))
        return example[::-1] if rng.random() < 0.5 else example

    def draw_patch(self, sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Crops a patch only slightly and does not blur it, so that its label still holds."""
        side_px = self.run.crop_px
        image, labels = sample.pyramid[0]
        top, left = rng.integers(len(image) - side_px + 1, size=2)
        window = np.s_[top : top + side_px, left : left + side_px]
        return augmentation.apply_lighting(image[window], rng), labels[window]

    def draw_crop(self, sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        image, labels = self.cut_crop(sample, rng, self.run.crack_fraction)
        mask = np.ascontiguousarray(labels[..., CRACK])
        if not mask.any() and rng.random() < 0.22:
            image, mask = self.paste_crack(image, rng)
        elif mask.any() and rng.random() < 0.2:
            image = augmentation.fade_cracks(image, mask, rng)

        original = image
        if rng.random() < self.run.marker_fraction:
            image = augmentation.draw_marker_line(image, mask, rng)
        if rng.random() < 0.14:
            image, is_visible = add_lookalikes(image, np.ones(mask.shape, bool), rng)
            mask = mask * is_visible
        if image is not original:
            is_drawn = cv2.absdiff(image, original)[..., 1] > 25
            labels[is_drawn, HARD_NEGATIVE] = DRAWN_NEGATIVE_LEVEL
        labels[..., CRACK] = mask

        image = augmentation.apply_camera_effects(augmentation.apply_lighting(image, rng), rng)
        return image, labels
