import shutil
from functools import cache, partial
from unittest import mock

import pytest
from architectures import build_dark_cell_detector, load_architecture
from drawing import build_threshold_classifier, build_threshold_segmenter
from servers import start_mock_server, start_model_server

import crack_tf
from crack_tf.serving.replay import Servable, read_warmup_requests
from crack_tf.serving.warmup import parse_response

TEST_MODEL_BUILDERS = {
    "segmenter": build_threshold_segmenter,
    "classifier": partial(build_threshold_classifier, ("sound", "crack", "stain")),
    "detector": build_dark_cell_detector,
}


@pytest.fixture(scope="session")
def export_in_process():
    """`crack_tf.export`, with the warm-up replayed in this process to save TensorFlow's import."""

    def run_warmup(directory):
        responses = map(Servable(directory).predict, read_warmup_requests(directory))
        return list(map(parse_response, responses))

    return mock.patch("crack_tf.serving.saved_model.run_warmup", run_warmup)(crack_tf.export)


@pytest.fixture(scope="session")
def get_export(export_in_process, tmp_path_factory):
    """Returns a model and its version directory by name. Each is exported once per session."""

    @cache
    def export(name):
        model = TEST_MODEL_BUILDERS.get(name, partial(load_architecture, name))()
        return model, export_in_process(model, tmp_path_factory.mktemp("served") / name)

    return export


@pytest.fixture(params=[start_mock_server, start_model_server])
def start_server(request):
    if request.param is start_model_server and not shutil.which("tensorflow_model_server"):
        pytest.skip("tensorflow_model_server is not on the PATH")
    return request.param
