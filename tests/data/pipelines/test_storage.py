from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from drawing import create_cracked_image, save_image

from crack_tf.data import read_photo
from crack_tf.data.pipelines.storage import ExampleStore


def create_samples(count, checksum=1):
    return [
        SimpleNamespace(name=str(index), checksum=checksum, image_path=None)
        for index in range(count)
    ]


def convert_sample(sample):
    index = int(sample.name)
    rng = np.random.default_rng(index)
    return {
        "image": rng.integers(256, size=(3 + index, 5, 4), dtype=np.uint8),
        "points": rng.random((index % 3, 2), np.float32),
        "index": np.array(index),
    }


@pytest.mark.parametrize("cache_gb", [1, 300e-9, 0], ids=["memory", "overflow", "tfrecords"])
def test_examples_of_different_shapes_round_trip_in_order(tmp_path, cache_gb):
    samples = create_samples(70)

    dataset = ExampleStore(cache_gb, tmp_path).create_dataset(samples, convert_sample, "key")

    np.testing.assert_equal(list(dataset.as_numpy_iterator()), list(map(convert_sample, samples)))
    assert len(list(tmp_path.glob("*/*.tfrecord"))) == (0 if cache_gb == 1 else 64)


@pytest.mark.parametrize("cache_gb", [1, 0], ids=["memory", "tfrecords"])
def test_each_epoch_is_a_new_permutation(tmp_path, cache_gb):
    store = ExampleStore(cache_gb, tmp_path)
    dataset = store.create_dataset(create_samples(20), convert_sample, "key", shuffle_seed=0)

    first, second = ([int(example["index"]) for example in dataset] for _ in range(2))

    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second


def test_memory_budget_is_shared_among_datasets(tmp_path):
    store = ExampleStore(100e-9, tmp_path)  # One example has 68 bytes.

    store.create_dataset(create_samples(1), convert_sample, "first")
    assert not list(tmp_path.iterdir())
    store.create_dataset(create_samples(1), convert_sample, "second")
    assert len(list(tmp_path.iterdir())) == 1


def test_tfrecords_are_reused_only_while_checksums_and_key_match(tmp_path):
    def count_conversions(samples, key):
        converted = []
        store = ExampleStore(0, tmp_path)
        store.create_dataset(samples, lambda s: converted.append(s) or convert_sample(s), key)
        return len(converted)

    assert count_conversions(create_samples(5), "a") == 5
    assert count_conversions(create_samples(5), "a") == 1
    assert count_conversions(create_samples(5), "b") == 5
    assert count_conversions(create_samples(5, checksum=2), "a") == 5
    assert [count_conversions(create_samples(5, checksum=0), "a") for _ in range(2)] == [5, 5]


def test_failed_conversion_leaves_no_files(tmp_path):
    samples = [*create_samples(9), SimpleNamespace(name="invalid", checksum=1, image_path=None)]

    with pytest.raises(ValueError, match="invalid"):
        ExampleStore(0, tmp_path).create_dataset(samples, convert_sample, "key")

    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "is_copied"), [("a.jpg", True), ("a.tif", False)])
def test_file_is_copied_only_if_tensorflow_can_decode_it(tmp_path, name, is_copied):
    path = save_image(tmp_path / name, create_cracked_image()[0])
    sample = SimpleNamespace(name=name, checksum=1, image_path=path)

    store = ExampleStore(0, tmp_path)
    (example,) = store.create_dataset([sample], lambda _: {"image": read_photo(path)}, "key")

    (record,) = tf.data.TFRecordDataset(list(map(str, tmp_path.glob("*/*.tfrecord"))))
    assert (path.read_bytes() in record.numpy()) == is_copied
    assert np.array_equal(example["image"], read_photo(path))
