import shutil
from collections import Counter

import numpy as np
import pytest
from drawing import create_cracked_image, save_image, save_patches

from crack_tf.data import classification_dataset
from crack_tf.data.patches import (
    Patch,
    cut_patches,
    has_class_directories,
    read_patch_splits,
    read_patches,
    split_patches,
)
from crack_tf.data.samples import Sample
from crack_tf.plots import plot_samples


def collect_epoch(dataset):
    return map(np.concatenate, zip(*dataset.as_numpy_iterator(), strict=True))


@pytest.mark.parametrize(
    "names",
    [
        ("Positive", "Negative"),
        ("Decks/Cracked", "Decks/Non-cracked"),
        ("W/CW", "W/UW"),
        ("with crack", "NO_CRACK"),
        ("有裂缝", "无裂缝"),
    ],
)
def test_crack_is_class_0_for_any_directory_names(tmp_path, names):
    dataset = classification_dataset(save_patches(tmp_path, 3, names), size=(40, 48))

    images, labels = collect_epoch(dataset)

    assert (images.shape, dataset.class_names) == ((6, 40, 48, 3), ["crack", "no_crack"])
    assert np.array_equal(labels[:, 0], images.min(axis=(1, 2, 3)) < 100)
    assert (labels.sum(1) == 1).all()
    assert Counter(axis.get_title() for axis in plot_samples(dataset).axes)["crack"] == 3


def test_unrecognized_class_directories_are_rejected(tmp_path):
    with pytest.raises(ValueError, match="Positive"):
        classification_dataset(save_patches(tmp_path, 1, ("0", "1")))


def test_unreadable_patch_is_named_before_training(tmp_path):
    (save_patches(tmp_path, 1) / "Negative/bad.jpg").write_bytes(b"")

    with pytest.raises(ValueError, match=r"bad\.jpg"):
        classification_dataset(tmp_path)


def test_duplicates_are_kept_once_and_conflicts_are_excluded(tmp_path):
    save_patches(tmp_path, 3)
    save_image(tmp_path / "Positive/again.bmp", create_cracked_image((40, 40), row=0)[0])
    shutil.copy(tmp_path / "Positive/1.png", tmp_path / "Negative/conflict.png")

    with pytest.warns(UserWarning, match="two classes"):
        patches = read_patches(tmp_path)

    assert Counter(patch.label for patch in patches) == {"crack": 2, "no_crack": 3}


def test_split_is_stratified_70_15_15_and_seeded():
    patches = [Patch("", "crack" if i < 20 else "no_crack", str(i), i, None) for i in range(120)]

    splits = split_patches(patches)

    counts = [Counter(patch.label for patch in part) for part in splits.values()]
    assert [(c["crack"], c["no_crack"]) for c in counts] == [(14, 70), (3, 15), (3, 15)]
    assert set().union(*splits.values()) == set(patches)
    assert set(split_patches(patches[::-1])["test"]) == set(splits["test"])
    assert set(split_patches(patches, seed=1)["test"]) != set(splits["test"])


def test_patches_of_one_source_image_share_split(tmp_path):
    rng = np.random.default_rng(0)
    for image, patch in np.ndindex(20, 4):
        directory = tmp_path / "Walls" / rng.choice(["Cracked", "Non-cracked"])
        save_image(
            directory / f"70{image}-{patch}.png", rng.integers(255, size=(4, 4), dtype="uint8")
        )

    splits = read_patch_splits(tmp_path, ["train", "val", "test"])

    assert (
        sum(len({patch.name.rsplit("-", 1)[0][-4:].strip("/\\") for patch in p}) for p in splits)
        == 20
    )
    assert sum(map(len, splits)) == 80


def test_existing_splits_are_kept(tmp_path):
    save_patches(tmp_path / "train", 10)
    save_patches(tmp_path / "test", 2, size=(41, 41))

    assert list(map(len, read_patch_splits(tmp_path, ["train", "val", "test"]))) == [18, 2, 4]
    with pytest.raises(ValueError, match="several splits"):
        classification_dataset(tmp_path)


def test_balanced_epoch_samples_classes_equally(tmp_path):
    for path in sorted(save_patches(tmp_path, 10).glob("Positive/*"))[2:]:
        path.unlink()

    dataset = classification_dataset(
        tmp_path, augment=True, split="all", balance=True, size=(32, 32)
    )

    (first, labels), (second, _) = collect_epoch(dataset), collect_epoch(dataset)
    assert labels.sum(0).tolist() == [6, 6]
    assert not np.array_equal(first, second)


def test_cut_patches_are_centered_on_crack_or_crack_free():
    image, mask = create_cracked_image((700, 500), row=240)

    patches = list(cut_patches(Sample("wall", mask.shape, True, lambda: (image, mask))))

    assert [patch.label for patch in patches] == ["no_crack"] * 2 + ["crack"] * 2 + ["no_crack"] * 2
    for patch in patches:
        assert (
            (patch.load()[113, 113, 0] < 100)
            == (patch.load().min() < 100)
            == (patch.label == "crack")
        )


def test_augmented_dataset_excludes_held_out_patches(tmp_path):
    whole, part = save_patches(tmp_path / "set", count=20), save_patches(tmp_path / "train")

    sizes = [len(classification_dataset(directory, 1, augment=True)) for directory in (whole, part)]

    assert sizes == [2 * 14, 2 * 10]


def test_mask_dataset_has_no_class_directories(tmp_path):
    for part in ("images", "masks"):
        save_patches(tmp_path / "set/train" / part, names=("crack", "noncrack"))

    assert not has_class_directories(tmp_path / "set")
    assert has_class_directories(save_patches(tmp_path / "patches"))


def test_split_lists_select_patches(tmp_path):
    save_patches(tmp_path, 3)
    for split, indices in [("train", "01"), ("val", "2")]:
        lines = [f"{name}/{i}.png 0" for name in ("Positive", "Negative") for i in indices]
        (tmp_path / f"{split}.txt").write_text("\n".join(lines))

    train, val = read_patch_splits(tmp_path, ["train", "val"])

    assert len(train) == 4
    assert [patch.image_path for patch in val] == sorted(tmp_path.glob("*/2.png"))
