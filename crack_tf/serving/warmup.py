"""The warm-up file: requests that the server runs before it accepts traffic.

TensorFlow optimizes each signature on its first call, which takes seconds. An export is verified
by replaying the same file.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis.predict_pb2 import PredictRequest, PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from crack_tf.serving import replay
from crack_tf.serving.verification import ExportError


def create_request(signature: str, **inputs: object) -> PredictRequest:
    """Returns a request to `signature`, with one batch for each keyword."""
    tensors = {name: tf.make_tensor_proto(batch) for name, batch in inputs.items()}
    return PredictRequest(model_spec={"signature_name": signature}, inputs=tensors)


def parse_response(response: PredictResponse) -> dict[str, np.ndarray]:
    """Returns the outputs of a response as arrays."""
    return {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}


def write_warmup(directory: Path, requests: list[PredictRequest]) -> None:
    """Writes `requests` as the warm-up file of the SavedModel in `directory`."""
    path = directory / replay.WARMUP_FILE
    path.parent.mkdir()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for request in requests:
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def run_warmup(directory: Path) -> list[dict[str, np.ndarray]]:
    """Returns the outputs of each warm-up request, from a Session in a new process."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        responses_path = f"{temporary_directory}/responses.tfrecord"
        process = subprocess.run(
            # -P keeps the script's directory out of `sys.path`.
            [sys.executable, "-P", replay.__file__, directory, responses_path],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},  # This process may hold the GPU.
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if process.returncode:
            raise ExportError(
                f"The export does not run in a Session (exit status {process.returncode}):\n"
                f"{process.stderr[-2000:]}"
            )
        records = tf.data.TFRecordDataset(responses_path).as_numpy_iterator()
        return [parse_response(PredictResponse.FromString(record)) for record in records]
