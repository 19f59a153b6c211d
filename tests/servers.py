"""Ways to run an export: in a Session, from C, behind a mock server or behind TF Serving."""

import base64
import json
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import urlopen

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_service_pb2_grpc as service

from crack_tf.serving.deployment import get_model_name, get_model_url
from crack_tf.serving.export import list_versions
from crack_tf.serving.replay import Servable
from crack_tf.serving.warmup import create_request, parse_response

load_servable = cache(Servable)


def run_signature(version, signature="serving_default", **inputs):
    return parse_response(load_servable(version).predict(create_request(signature, **inputs)))


def compile_c_runner(directory):
    """Builds `run_saved_model.c` against the library in TensorFlow's wheel."""
    program, source = directory / "run_saved_model", Path(__file__).with_name("run_saved_model.c")
    library = Path(tf.sysconfig.get_lib(), "libtensorflow_cc.so.2")
    options = [f"-I{tf.sysconfig.get_include()}", f'-DLIBRARY="{library}"', "-ldl"]
    subprocess.run(["cc", source, "-o", program, *options], check=True)
    return program


def run_signature_from_c(program, version, signature_name, image_path):
    """Returns the raw bytes of each output."""
    signature = load_servable(version).signatures[signature_name]
    feed = signature.inputs["image_bytes"].name.split(":")[0]
    fetches = [part for output in signature.outputs.values() for part in output.name.split(":")]
    directory = image_path.parent
    command = [program, version, feed, image_path, *fetches]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return {key: (directory / str(i)).read_bytes() for i, key in enumerate(signature.outputs)}


@contextmanager
def start_mock_server(base, state="AVAILABLE"):
    """Serves the newest version in `base` through TF Serving's REST API, and yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if version := self.find_version():
                self.respond(
                    200, {"model_version_status": [{"version": version.name, "state": state}]}
                )

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if version := self.find_version():
                try:
                    self.respond(200, {"predictions": _predict_instances(version, body)})
                except tf.errors.OpError as error:
                    self.respond(400, {"error": error.message})

        def find_version(self):
            version = list_versions(base)[-1]
            pattern = f"/v1/models/{get_model_name(base)}(/versions/{version.name})?(:predict)?"
            if re.fullmatch(pattern, self.path):
                return version
            self.respond(404, {"error": "Servable not found"})
            return None

        def respond(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield get_model_url(base, server.server_port)
        finally:
            server.shutdown()


def _predict_instances(version, body):
    version = version.resolve()
    signature = body.get("signature_name", "serving_default")
    (input_name,) = load_servable(version).signatures[signature].inputs
    batch = [base64.b64decode(x["b64"]) if isinstance(x, dict) else x for x in body["instances"]]
    outputs = run_signature(version, signature, **{input_name: batch})
    rows = [
        {key: _encode_json(key, output[index]) for key, output in outputs.items()}
        for index in range(len(batch))
    ]
    # TF Serving omits the name of a single output.
    return rows if len(outputs) > 1 else [value for row in rows for value in row.values()]


def _encode_json(key, value):
    if not isinstance(value, bytes):
        return [_encode_json(key, item) for item in value] if np.ndim(value) else value.item()
    return {"b64": base64.b64encode(value).decode()} if key.endswith("_bytes") else value.decode()


@contextmanager
def start_mock_grpc_server(version):
    """Serves TF Serving's gRPC `Predict` from a Session, and yields the port."""

    class Servicer(service.PredictionServiceServicer):
        def Predict(self, request, context):
            return load_servable(version).predict(request)

    server = grpc.server(ThreadPoolExecutor(1))
    service.add_PredictionServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(0).wait()


def find_free_ports():
    """Returns two unused loopback ports, for gRPC and for REST."""
    with socket.socket() as grpc_socket, socket.socket() as rest_socket:
        grpc_socket.bind(("127.0.0.1", 0))
        rest_socket.bind(("127.0.0.1", 0))
        return grpc_socket.getsockname()[1], rest_socket.getsockname()[1]


@contextmanager
def start_model_server(base):
    """Runs `tensorflow_model_server` on the versions in `base`, and yields the model's URL."""
    grpc_port, rest_port = find_free_ports()
    ports = [f"--port={grpc_port}", f"--rest_api_port={rest_port}"]
    model = [f"--model_name={get_model_name(base)}", f"--model_base_path={base}"]
    server = subprocess.Popen(["tensorflow_model_server", *ports, *model])
    url = get_model_url(base, rest_port)
    try:
        for _ in range(600):
            assert server.poll() is None, "The server exited."
            with suppress(OSError), urlopen(url) as status:
                if b"AVAILABLE" in status.read():
                    break
            time.sleep(0.2)
        yield url
    finally:
        server.kill()
        server.wait()
