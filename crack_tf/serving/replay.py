"""Loads a SavedModel as TF Serving does, and replays its warm-up requests.

    python replay.py VERSION_DIRECTORY RESPONSES.tfrecord

`tf.saved_model.load` accepts models that the server cannot run, so this script uses a Session. It
does not import crack_tf, so the model cannot depend on anything that a server lacks.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"


class Servable:
    """A SavedModel in a Session, with the server's request and response messages."""

    def __init__(self, directory: str | Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(directory))
        self.signatures = dict(meta_graph.signature_def)

    def predict(self, request: PredictRequest) -> PredictResponse:
        """Runs the signature that `request` names."""
        signature = self.signatures[request.model_spec.signature_name or "serving_default"]
        fetches = {key: output.name for key, output in signature.outputs.items()}
        feeds = {
            signature.inputs[key].name: tf.make_ndarray(tensor)
            for key, tensor in request.inputs.items()
        }
        outputs = self._session.run(fetches, feeds)
        tensors = {key: tf.make_tensor_proto(output) for key, output in outputs.items()}
        return PredictResponse(outputs=tensors)


def read_warmup_requests(directory: str | Path) -> Iterator[PredictRequest]:
    """Yields the requests in the warm-up file of a SavedModel."""
    for record in tf.data.TFRecordDataset(f"{directory}/{WARMUP_FILE}").as_numpy_iterator():
        yield PredictionLog.FromString(record).predict_log.request


def main(directory: str, responses_path: str) -> None:
    servable = Servable(directory)
    with tf.io.TFRecordWriter(responses_path) as writer:
        for request in read_warmup_requests(directory):
            writer.write(servable.predict(request).SerializeToString())


if __name__ == "__main__":
    main(*sys.argv[1:])
