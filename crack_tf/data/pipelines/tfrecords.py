"""Sharded TFRecord files, for datasets that do not fit in memory.

Each record is a `tf.train.Example` of byte strings. `"image"` is the original JPEG or PNG file if
TensorFlow decodes that to the right pixels, and a new PNG otherwise. `"mask"` is a PNG. Every other
feature is a serialized tensor.
"""

import itertools
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf

from crack_tf.data.pipelines.sampling import derive_seed

FORMAT_VERSION = 2  # Increment when a conversion changes, so that stale files are not reused.
MAX_SHARD_COUNT = 64
INTERLEAVED_SHARD_COUNT = 8
SHUFFLE_BUFFER_BYTES = 128_000_000


def write_examples(
    directory: Path, examples: Iterable[dict[str, np.ndarray]], image_paths: Sequence[Path | None]
) -> None:
    """Writes `examples` in order to a new `directory`, which appears only once it is complete.

    Args:
        directory: The directory to create.
        examples: As described in `storage`.
        image_paths: For each example, the file that its image was read from, if any.
    """
    records = map(_serialize_example, examples, image_paths)
    shards = np.array_split(range(len(image_paths)), min(len(image_paths), MAX_SHARD_COUNT))
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as parent:
        partial_directory = Path(parent, directory.name)
        partial_directory.mkdir()
        for index, shard in enumerate(shards):
            path = partial_directory / f"{index:05d}-of-{len(shards):05d}.tfrecord"
            with tf.io.TFRecordWriter(str(path)) as writer:
                for record in itertools.islice(records, len(shard)):
                    writer.write(record)
        if not directory.is_dir():  # Otherwise the same examples were written meanwhile.
            partial_directory.rename(directory)


def read_examples(
    directory: Path, spec: dict[str, tf.TensorSpec], example_count: int, shuffle_seed: int | None
) -> tf.data.Dataset:
    """Streams the examples that `write_examples` wrote, in order unless `shuffle_seed` is given."""
    paths = sorted(directory.resolve().glob("*.tfrecord"))
    files = tf.data.Dataset.from_tensor_slices([str(path) for path in paths])
    if shuffle_seed is None:
        records = tf.data.TFRecordDataset(files)
    else:
        record_bytes = sum(path.stat().st_size for path in paths) // example_count
        buffer_size = min(SHUFFLE_BUFFER_BYTES // record_bytes + 1, example_count)
        records = (
            files.shuffle(len(paths), derive_seed(shuffle_seed, "files"))
            .interleave(tf.data.TFRecordDataset, cycle_length=INTERLEAVED_SHARD_COUNT)
            .shuffle(buffer_size, derive_seed(shuffle_seed, "records"))
        )
    return records.map(lambda record: _parse_example(record, spec), num_parallel_calls=2)


def _serialize_example(example: dict[str, np.ndarray], image_path: Path | None) -> bytes:
    image = example["image"]
    values = {"image": _encode_image(image[..., :3], image_path)}
    if image.shape[2] == 4:
        values["mask"] = tf.io.encode_png(image[..., 3:], compression=1).numpy()
    for name in example.keys() - {"image"}:
        values[name] = tf.io.serialize_tensor(example[name]).numpy()
    features = {
        name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        for name, value in values.items()
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def _parse_example(record: tf.Tensor, spec: dict[str, tf.TensorSpec]) -> dict[str, tf.Tensor]:
    features = dict.fromkeys([*spec, "mask"], tf.io.FixedLenFeature((), tf.string, ""))
    values = tf.io.parse_single_example(record, features)
    image = _decode_image(values["image"])
    if spec["image"].shape[2] == 4:
        image = tf.concat([image, tf.io.decode_png(values["mask"], channels=1)], axis=2)
    example = {
        name: image if name == "image" else tf.io.parse_tensor(values[name], spec[name].dtype)
        for name in spec
    }
    return {name: tf.ensure_shape(example[name], spec[name].shape) for name in spec}


def _encode_image(image: np.ndarray, image_path: Path | None) -> bytes:
    # TensorFlow reads neither HEIC nor TIFF, and ignores EXIF orientation and color profiles.
    if image_path:
        contents = Path(image_path).read_bytes()
        with suppress(tf.errors.InvalidArgumentError):
            if np.array_equal(_decode_image(contents), image):
                return contents
    return tf.io.encode_png(image, compression=1).numpy()


def _decode_image(contents: tf.Tensor | bytes) -> tf.Tensor:
    # This op decodes PNG too. Its default DCT is less accurate than that of `read_photo`.
    return tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")
