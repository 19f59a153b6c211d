import gc
import os
from pathlib import Path
from unittest import mock

import pytest

# The slowest groups, which start first so that the workers finish together.
FIRST_GROUPS = ("models/test_models.py", "serving", "test_docs.py", "training/", "data/pipelines/")
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS", "OPENCV_FOR_THREADS_NUM")


def pytest_configure(config):
    """Gives each xdist worker one compute thread, since there is one worker per core."""
    if config.getoption("numprocesses", None):
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, "1"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not os.getenv("CRACK_TF_SLOW"):
            item.add_marker(pytest.mark.skip(reason="CRACK_TF_SLOW is not set"))
    if hasattr(config, "workerinput"):
        assign_xdist_groups(items)


def pytest_collection_finish():
    gc.freeze()  # Later collections need not traverse TensorFlow's modules.


def assign_xdist_groups(items):
    """Keeps the tests that share fixtures on one worker: a module, or all of `serving`."""

    def get_group(item):
        path = item.path.relative_to(Path(__file__).parent).as_posix()
        return "serving" if path.startswith("serving/") else path

    items.sort(key=lambda item: [not get_group(item).startswith(name) for name in FIRST_GROUPS])
    for item in items:
        if not item.get_closest_marker("notebooks"):  # The lessons share nothing.
            item.add_marker(pytest.mark.xdist_group(get_group(item)))


@pytest.fixture(autouse=True)
def restore_environment():
    """The launcher sets variables, which must not reach the processes of later tests."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(autouse=True, scope="session")
def isolate_cache(tmp_path_factory):
    """Keeps derived graphs out of the user's cache directory."""
    with mock.patch.dict(os.environ, CRACK_TF_CACHE=str(tmp_path_factory.mktemp("cache"))):
        yield


@pytest.fixture(scope="session")
def real_data():
    """The directory of the public datasets. A test that requests it is skipped without one."""
    if not os.environ.get("CRACK_TF_DATA"):
        pytest.skip("CRACK_TF_DATA is not set")
    return Path(os.environ["CRACK_TF_DATA"])


@pytest.fixture(scope="session")
def darkness_model(tmp_path_factory):
    """The file of a segmenter that classifies every dark pixel as crack."""
    from drawing import build_threshold_segmenter

    path = tmp_path_factory.mktemp("model") / "darkness.keras"
    build_threshold_segmenter().save(path)
    return path
