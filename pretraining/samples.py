"""Training images in memory, with their labels and the points on which crops are centered."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crack_tf.data.patches import read_patch_splits
from crack_tf.data.samples import read_samples
from crack_tf.filesystem import find_files
from crack_tf.image.io import read_photo
from crack_tf.image.transforms import shrink_image
from crack_tf.inference.postprocessing import find_candidate_pixels, threshold_probability
from crack_tf.inference.segmenter import Segmenter

# Label channels, each from 0 to 255: the target, whether it is trusted, and how strongly a
# pixel resembles a crack without being one.
CRACK, WEIGHT, HARD_NEGATIVE = range(3)
MAX_POINT_COUNT = 512
MIN_POINT_COUNT = 60
# Sets in which the initial segmenter's false positives are mined.
MINED_SETS = ("bridges", "uav75", "tunnel", "sound", "tunnel_sound")
# Sets without masks: the directory, the maximum side and the step between the files that are used.
UNLABELLED_SETS = {
    "tunnel_sound": ("tunnel_sound/train/images", 2400, 1),
    "binet": ("binet/Cracks", 1400, 3),
}
# Sets with one label per patch: the directory, the label and the number of patches that are used.
PATCH_SETS = {
    "sdnet_cracked": ("sdnet2018", "crack", 3500),
    "sdnet_sound": ("sdnet2018", "no_crack", 4500),
    "metu_cracked": ("metu", "crack", 600),
    "metu_sound": ("metu", "no_crack", 600),
}


@dataclass
class Sample:
    """An image and its labels at full and half size, with `(x, y)` centers for crops."""

    pyramid: list[tuple[np.ndarray, np.ndarray]]
    crack_points: np.ndarray
    edge_points: np.ndarray
    false_positive_points: np.ndarray


def select_points(mask: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(mask)
    indices = indices[:: len(indices) // MAX_POINT_COUNT + 1]
    return np.column_stack(np.divmod(indices, mask.shape[1])[::-1])


def create_sample(
    image: np.ndarray, labels: np.ndarray, false_positives: np.ndarray | None = None
) -> Sample:
    def halve(array: np.ndarray) -> np.ndarray:
        return cv2.resize(array, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    gray = cv2.blur(np.ascontiguousarray(image[::4, ::4, 1]), (2, 2))
    gradient = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    return Sample(
        [(image, labels), (halve(image), halve(labels))],
        select_points(labels[..., CRACK] > 127),
        4 * select_points(gradient >= np.percentile(gradient[::2, ::2], 92)),
        np.empty((0, 2)) if false_positives is None else select_points(false_positives),
    )


def build_sample(
    image: np.ndarray, mask: np.ndarray, style: str, probability: np.ndarray | None = None
) -> Sample:
    """Builds the label channels.

    Args:
        image: `(height, width, 3)` uint8 RGB.
        mask: `(height, width)` boolean array.
        style: `"tight"` takes the mask as it is. `"thin"` dilates one-pixel lines to three pixels.
            `"loose"` trusts only the centerline. `"model"` takes the confident cracks of
            `probability`, and trusts no background.
        probability: The initial segmenter's output, scaled to uint8.
    """
    if style == "model":
        assert probability is not None
        mask = threshold_probability(probability)
    crack: np.ndarray = 255 * mask.astype(np.uint8)
    weight: np.ndarray = np.full_like(crack, 255)
    hard_negative = np.zeros_like(crack)
    false_positives = None
    if probability is not None and style != "model":
        is_far = cv2.dilate(crack, np.ones((25, 25))) == 0
        false_positives = (probability > 80) & is_far
        hard_negative = 255 * ((probability > 25) & is_far).astype(np.uint8)

    if style == "thin":
        crack = cv2.dilate(crack, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    elif style == "loose":
        weight = 255 - cv2.dilate(crack, np.ones((5, 5)))
        crack = cv2.dilate(255 * skeletonize(mask).astype(np.uint8), np.ones((3, 3)))
    elif style == "model":
        weight = crack
    return create_sample(image, cv2.merge([crack, weight, hard_negative]), false_positives)


def load_patch_set(data_directory: Path, name: str, segmenter: Segmenter) -> list[Sample]:
    """Loads patches of the `train` split. Those with a crack get a mask from `segmenter`.

    If it finds too little, the weight is 0 everywhere, which means a crack at an unknown position.
    """
    subdirectory, label, patch_count = PATCH_SETS[name]
    (patches,) = read_patch_splits(data_directory / subdirectory, ["train"])
    patches = [patch for patch in patches if patch.label == label]
    samples = []
    for index in np.random.default_rng(0).permutation(len(patches))[:patch_count]:
        image = patches[index].load()
        labels = np.zeros_like(image)
        if label == "crack":
            labels[..., CRACK] = 255 * find_candidate_pixels(segmenter(image))
        if label != "crack" or np.count_nonzero(labels) >= 2 * MIN_POINT_COUNT:
            labels[..., WEIGHT] = 255
        samples.append(Sample([(image, labels)], *np.empty((3, 0, 2))))
    return samples


def load_set(data_directory: Path, name: str, style: str, segmenter: Segmenter) -> list[Sample]:
    """Loads the `train` split of a set, and mines it with `segmenter` where that is needed."""
    if name in PATCH_SETS:
        return load_patch_set(data_directory, name, segmenter)
    if name in UNLABELLED_SETS:
        subdirectory, max_side_px, step = UNLABELLED_SETS[name]
        paths = list(find_files(data_directory / subdirectory))[::step]
        images = (shrink_image(read_photo(path), max_side_px) for path in paths)
        pairs = ((x, np.zeros(x.shape[:2], bool)) for x in images if min(x.shape[:2]) >= 160)
    else:
        pairs = (sample.load() for sample in read_samples(data_directory / name / "train"))

    needs_segmenter = name in MINED_SETS or style == "model"
    samples = [
        build_sample(image, mask, style, segmenter(image) if needs_segmenter else None)
        for image, mask in pairs
    ]
    if style in ("loose", "model"):  # Each image shows a crack, so an empty mask is an error.
        samples = [sample for sample in samples if len(sample.crack_points) >= MIN_POINT_COUNT]
    print(f"{name}: {len(samples)} images", flush=True)
    return samples
