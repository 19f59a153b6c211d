"""Writing a SavedModel for TF Serving, and verifying it in a Session."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import keras
import tensorflow as tf

from crack_tf.inference.served_model import (
    DEFAULT_SIGNATURE,
    METADATA_SIGNATURE,
    PIXELS_SIGNATURE,
    encode_png,
)
from crack_tf.serving.graphs import create_graph
from crack_tf.serving.graphs.base import IMAGE_SPEC, ServingGraph, guard_tensor
from crack_tf.serving.graphs.decoding import decode_image
from crack_tf.serving.graphs.orientation import apply_orientation, read_orientation
from crack_tf.serving.metadata import format_metadata
from crack_tf.serving.verification import (
    create_test_image,
    use_cpu,
    verify_close,
    verify_equal,
    verify_ops,
)
from crack_tf.serving.warmup import create_request, run_warmup, write_warmup

type ConcreteFunction = tf.types.experimental.ConcreteFunction

ENCODED_SPEC = tf.TensorSpec((None,), tf.string, name="image_bytes")
PIXELS_SPEC = tf.TensorSpec((None, *IMAGE_SPEC.shape), tf.uint8, name="pixels")
# The server rejects a request without inputs, so the metadata signature accepts any string.
IGNORED_SPEC = tf.TensorSpec((None,), tf.string, name="ignored")


def write_saved_model(
    model: keras.Model, directory: Path, verifier: keras.Model | None = None
) -> None:
    """Writes `model` with its signatures and its warm-up file, and verifies it."""
    graph = create_graph(model, verifier)
    signatures = graph.get_signatures()
    metadata = format_metadata(model, has_verifier=verifier is not None)

    @cache  # Signatures that share a function share its graph.
    def trace(predict: Callable) -> ConcreteFunction:
        return tf.function(predict, autograph=False).get_concrete_function(IMAGE_SPEC)

    def get_metadata(batch: tf.Tensor) -> dict[str, tf.Tensor]:
        return {METADATA_SIGNATURE: tf.fill(tf.shape(batch), metadata)}

    archive = keras.export.ExportArchive()
    for name, signature in signatures.items():
        endpoint = _map_batch(trace(signature.predict), _trace_decoder(signature.upright))
        archive.add_endpoint(name, endpoint, [ENCODED_SPEC])
    predict_default = trace(signatures[DEFAULT_SIGNATURE].predict)
    archive.add_endpoint(
        PIXELS_SIGNATURE, _map_batch(predict_default, _guard_pixels), [PIXELS_SPEC]
    )
    archive.add_endpoint(METADATA_SIGNATURE, get_metadata, [IGNORED_SPEC])
    archive.write_out(str(directory), verbose=False)

    verify_ops(directory)
    _verify_outputs(graph, directory)


@cache
def _trace_decoder(upright: bool) -> ConcreteFunction:
    def decode_upright(encoded: tf.Tensor) -> tf.Tensor:
        return apply_orientation(_trace_decoder(False)(encoded), read_orientation(encoded))

    decode = tf.function(decode_upright if upright else decode_image, autograph=False)
    return decode.get_concrete_function(tf.TensorSpec((), tf.string))


def _map_batch(predict: ConcreteFunction, preprocess: Callable) -> Callable:
    """Returns an endpoint that processes a batch sequentially, so its images may differ in size."""
    output_specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, predict.structured_outputs)
    return lambda batch: tf.map_fn(
        lambda element: predict(preprocess(element)),
        batch,
        fn_output_signature=output_specs,
        parallel_iterations=1,  # Limits memory to that of one image.
    )


def _guard_pixels(image: tf.Tensor) -> tf.Tensor:
    return guard_tensor(image, tf.size(image) > 0, "The image has no pixels.")


def _verify_outputs(graph: ServingGraph, directory: Path) -> None:
    """Writes the warm-up file, replays it in a new process, and checks the responses."""
    images = [create_test_image(graph.model, size) for size in graph.test_sizes]
    encoded_images = list(map(encode_png, images))
    names = list(graph.get_signatures())
    requests = [create_request(name, image_bytes=encoded_images) for name in names]
    write_warmup(directory, [*requests, create_request(PIXELS_SIGNATURE, pixels=images[0][None])])

    *batches, pixels_outputs = run_warmup(directory)
    batches_by_name = dict(zip(names, batches, strict=True))
    for index, image in enumerate(images):
        responses = {
            name: {key: output[index, ...] for key, output in batch.items()}
            for name, batch in batches_by_name.items()
        }
        with use_cpu():
            graph.verify(image, responses)
    for key, output in pixels_outputs.items():
        verify = verify_equal if output.dtype == object else verify_close
        expected = batches_by_name[DEFAULT_SIGNATURE][key][:1]
        verify(f"{key} from pixels", output.tolist(), expected.tolist())
