from functools import partial

import pytest
from drawing import save_mask_dataset

from crack_tf.training.splits import LabelOptions, read_mask_splits, read_sets

read_mask_sets = partial(read_sets, read_splits=partial(read_mask_splits, options=LabelOptions()))


def test_dataset_without_val_holds_out_its_last_images(tmp_path):
    with pytest.warns(UserWarning, match=r"not given: \['a', 'b'\]"):
        (dataset,) = read_mask_sets(
            [save_mask_dataset(tmp_path / "mine", count=10)], {"a": 1, "b": 2}
        )

    assert [sample.name[-5:] for sample in dataset.val] == ["8.png", "9.png"]
    assert (len(dataset.train), dataset.weight) == (8, 1.5)


def test_test_split_is_never_trained_on(tmp_path):
    for split, count in {"Training": 3, "Validation": 2, "Test": 1}.items():
        save_mask_dataset(tmp_path / "a" / split, count)
    save_mask_dataset(save_mask_dataset(tmp_path / "b") / "test")

    for path in ("a", "a/Training", "a/Training/images"):
        (dataset,) = read_mask_sets([tmp_path / path], {})
        assert (dataset.name, len(dataset.train), len(dataset.val)) == ("a", 3, 2)
    with pytest.raises(ValueError, match="separate splits"):
        read_mask_sets([tmp_path / "b"], {})
