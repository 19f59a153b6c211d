import numpy as np
import pytest
import tensorflow as tf
from drawing import create_cracked_image, save_image, save_mask_dataset
from PIL import Image
from processes import run_in_subprocess

from crack_tf.data import read_photo, segmentation_dataset, synthetic_samples
from crack_tf.data.pipelines.segmentation import resize_sample
from crack_tf.data.pipelines.storage import ExampleStore
from crack_tf.data.pipelines.tiles import build_fitted_tiles
from crack_tf.data.samples import Sample

SIZE = (64, 64)  # XLA compiles once per crop size, so the tests share one.


def read_epoch(dataset):
    images, masks = zip(*dataset.as_numpy_iterator(), strict=True)
    return np.concatenate(images), np.concatenate(masks)


def create_samples(image, mask, count=1):
    return [
        Sample("drawn", image.shape[:2], mask.any(), lambda: (image, mask)) for _ in range(count)
    ]


def test_unaugmented_batch_equals_the_image_that_inspect_reads(tmp_path):
    image, mask = create_cracked_image()
    exif = Image.Exif()
    exif[0x0112] = 6
    path = save_image(tmp_path / "images/a.jpg", np.rot90(image), exif=exif)
    save_image(tmp_path / "masks/a.png", mask)

    for cache_gb in (1, 0):
        images, masks = read_epoch(segmentation_dataset(tmp_path, cache_gb=cache_gb))

        assert images.dtype == masks.dtype == np.float32
        assert np.array_equal(images, [read_photo(path)])
        assert np.array_equal(masks[0, ..., 0], mask)


def test_tiles_contain_each_crack_pixel_once():
    samples = create_samples(*create_cracked_image((700, 1300))) + create_samples(
        *create_cracked_image((31, 500), row=5)
    )

    dataset = segmentation_dataset(samples, batch_size=4)

    assert len(dataset) == 2  # 2 × 3 tiles, and 1 tile.
    assert read_epoch(dataset)[1].sum() == 4 * 1300 + 4 * 500


def test_tiles_are_padded_with_the_mean_color():
    image, mask = create_cracked_image((70, 130))
    dataset = segmentation_dataset(create_samples(image, mask), batch_size=4, size=SIZE)

    images, masks = read_epoch(dataset)

    assert (len(dataset), masks.shape[:3], masks.sum()) == (2, (6, 64, 64), 4 * 130)
    assert np.array_equal(images[5, :6, :2], image[64:, 128:])
    assert (images[5, 6:] == round(image.mean())).all()


def test_fitted_tiles_lie_inside_the_image_and_are_aligned():
    samples = create_samples(*create_cracked_image((700, 1300))) + create_samples(
        *create_cracked_image((31, 500), row=5)
    )

    tiles = build_fitted_tiles(samples, 640, ExampleStore(1))

    assert [masks.shape[:3] for _, masks in tiles] == [(1, 320, 416)] * 6 + [(1, 31, 480)]
    assert len(tiles) == 7


def test_crop_without_augmentations_is_unchanged():
    image, mask = create_cracked_image(SIZE, row=10)
    dataset = segmentation_dataset(create_samples(image, mask), 1, True, size=SIZE, changes=[])

    images, masks = read_epoch(dataset)

    assert np.array_equal(images, [image])
    assert np.array_equal(masks[0, ..., 0], mask)


def test_crops_of_a_large_image_are_sampled_near_its_crack():
    samples = create_samples(*create_cracked_image((2000, 1500)), count=3)

    images, masks = read_epoch(segmentation_dataset(samples, 8, True, size=SIZE))

    assert images.shape == (48, *SIZE, 3)
    assert masks.any(axis=(1, 2, 3)).mean() > 0.3
    assert images[masks[..., 0] == 1].mean() < 0.3 * images[masks[..., 0] == 0].mean()


@pytest.mark.parametrize("cache_gb", [1, 0], ids=["memory", "tfrecords"])
def test_seed_reproduces_a_sequence_of_distinct_epochs(cache_gb):
    samples = synthetic_samples(6, SIZE)

    def read_two_epochs(seed):
        dataset = segmentation_dataset(
            [samples[:3], samples[3:]], 4, True, size=SIZE, changes=["light"], seed=seed,
            cache_gb=cache_gb,
        )  # fmt: skip
        return [read_epoch(dataset)[0] for _ in range(2)]

    first, second = read_two_epochs(1)

    assert not np.array_equal(first, second)
    assert np.array_equal(read_two_epochs(1), [first, second])
    assert not np.array_equal(read_two_epochs(2)[0], first)


def test_pipeline_has_no_python_op_and_its_iterator_resumes_from_a_checkpoint(tmp_path):
    dataset = segmentation_dataset(synthetic_samples(8, SIZE), 2, True, size=SIZE, lookalikes=0.5)
    iterator = iter(dataset)
    next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).write(str(tmp_path / "iterator"))
    expected = [images for images, _ in iterator]

    restored = iter(dataset)
    tf.train.Checkpoint(iterator=restored).read(path)

    assert len(expected) == 3
    assert np.array_equal([images for images, _ in restored], expected)
    graph = dataset._as_serialized_graph().numpy()
    assert b"ShuffleDataset" in graph
    assert b"PyFunc" not in graph


def test_datasets_are_mixed_by_weight():
    image, mask = create_cracked_image((16, 16), row=0)
    sets = [create_samples(image, mask | True), create_samples(image, mask & False, 399)]
    dataset = segmentation_dataset(sets, 50, True, size=SIZE, changes=[], weights=[3, 1])

    assert read_epoch(dataset)[1].mean() == pytest.approx(0.75, abs=0.07)


def test_source_may_mix_samples_and_directories(tmp_path):
    directory = save_mask_dataset(tmp_path, count=3, size=SIZE)
    first, second = create_samples(*create_cracked_image(SIZE), count=2)

    assert len(segmentation_dataset([first, directory, second], batch_size=1)) == 5


def test_shards_partition_the_samples_and_load_only_their_own():
    loaded_rows = []

    def create_sample(row):
        return Sample(
            "drawn", SIZE, True, lambda: loaded_rows.append(row) or create_cracked_image(SIZE, row)
        )

    samples = [create_sample(row) for row in range(5)]
    _, masks = read_epoch(segmentation_dataset(samples, num_shards=2, shard_index=1))

    assert masks[:, :, 0, 0].argmax(axis=1).tolist() == sorted(loaded_rows) == [1, 3]
    with pytest.raises(ValueError, match="shard_index=2, num_shards=2"):
        segmentation_dataset(samples, num_shards=2, shard_index=2)


@pytest.mark.parametrize(
    "convert_mask",
    [lambda m: m * np.uint8(255), lambda m: m[..., None].astype(np.float32)],
    ids=["0/255", "float with a channel axis"],
)
def test_mask_encodings_give_zeros_and_ones(convert_mask):
    image, mask = create_cracked_image(SIZE)

    _, masks = read_epoch(segmentation_dataset(create_samples(image, convert_mask(mask))))

    assert np.array_equal(masks[0, ..., 0], mask)


def test_invalid_input_raises_an_error_that_names_the_cause():
    image, mask = create_cracked_image(SIZE)

    with pytest.raises(ValueError, match=r"drawn.*Do not divide by 255"):
        segmentation_dataset(create_samples(image / 255, mask))
    with pytest.raises(ValueError, match=r"values \[0, 2\]"):
        segmentation_dataset(create_samples(image, mask * 2))
    with pytest.raises(ValueError, match=r"Every mask is empty.*drawn"):
        segmentation_dataset(create_samples(image, mask & False), augment=True)
    with pytest.raises(ValueError, match=r"`source`.*ndarray"):
        segmentation_dataset([image])
    with pytest.raises(ValueError, match=r"`size`.*Received: 64"):
        segmentation_dataset(create_samples(image, mask), size=64)


def test_resize_sample_stretches_the_whole_image_and_mask():
    (sample,) = create_samples(*create_cracked_image((128, 200), row=40))

    image, mask = resize_sample(sample, SIZE).load()

    assert image.shape == (*SIZE, 3)
    assert np.flatnonzero(mask.all(axis=1)).tolist() == [20, 21]
    assert np.array_equal(image[..., 0] == 20, mask)


@pytest.mark.slow
def test_process_exits_cleanly_in_the_middle_of_an_epoch(tmp_path):
    run_in_subprocess(
        """
        samples = crack_tf.data.synthetic_samples(2, (64, 64)) * 100
        batches = iter(crack_tf.data.segmentation_dataset(samples, 2, True, changes=[], cache_gb=0))
        assert next(batches)[0].shape == (2, 256, 256, 3)
        """,
        tmp_path,
        TMPDIR=str(tmp_path),
    )

    assert not list(tmp_path.glob("crack_tf-*"))
