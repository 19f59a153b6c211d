"""Tiny generated data sets for the `--smoke` runs of the benchmarks."""

from pathlib import Path

from PIL import Image

from crack_tf.data.synthetic import synthetic_scene

SPLITS = ("train", "val", "test")


def write_mask_set(directory: Path, size: tuple[int, int] = (256, 320)) -> Path:
    """Writes one image and its mask for each split, and returns `directory`."""
    for seed, split in enumerate(SPLITS):
        scene = synthetic_scene(size, seed=seed, cracks=1, width_px=8, lookalikes=0)
        files = {f"images/{seed}.jpg": scene.photo, f"masks/{seed}.png": scene.mask}
        for name, array in files.items():
            path = directory / split / name
            path.parent.mkdir(parents=True)
            Image.fromarray(array).save(path)
    return directory
