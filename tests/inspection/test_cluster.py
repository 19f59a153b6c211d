"""`inspect --cluster`, on Ray nodes that use only the loopback address.

Each worker imports TensorFlow, so all but the first test run only if `CRACK_TF_SLOW` is set.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from drawing import build_threshold_segmenter, create_cracked_image, save_image
from survey_helpers import read_field, read_records, save_photos

import crack_tf
from crack_tf.inspection import cluster
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.settings import Settings
from crack_tf.inspection.survey_task import Job, SurveyTask

ray = pytest.importorskip("ray")
PHOTO_COUNT = 30


@pytest.fixture(scope="module")
def two_node_address():
    from ray.cluster_utils import Cluster

    with cluster.restrict_to_loopback():
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(num_cpus=1, include_dashboard=False)
            yield nodes.address
        finally:
            nodes.shutdown()


def wait_until(predicate, process, timeout_s=200):
    deadline = time.monotonic() + timeout_s
    while not predicate():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)


def count_finished():
    path = Path("out/results.jsonl")
    return path.read_bytes().count(b"\n") if path.exists() else 0


def list_worker_ids(test_process_id):
    """Returns the busy workers among the processes that this test run started."""
    children = psutil.Process(test_process_id).children(recursive=True)
    return [child.pid for child in children if child.name().startswith("ray::_call")]


def read_outputs(directory):
    records = read_records(directory)
    for record in records.values():
        del record["inspected"]
    filenames = [name for record in records.values() for name in record["files"].values()]
    return records, {name: Path(directory, name).read_bytes() for name in filenames}


def test_cluster_requires_output_directory_and_model_file(tmp_path):
    save_photos(tmp_path, {"a.jpg": 9})

    with pytest.raises(ValueError, match="requires `out`"):
        crack_tf.inspect(tmp_path, cluster="local")
    with pytest.raises(ValueError, match="model in memory"):
        model = build_threshold_segmenter()
        crack_tf.inspect(tmp_path, tmp_path / "out", model=model, detector=None, cluster="local")


@pytest.mark.slow
def test_local_cluster_equals_threads(run_inspect):
    save_photos("photos", {"a.jpg": 9, "north/b.jpg": 19})
    Path("photos/empty.jpg").touch()

    assert run_inspect("photos", "--mm-per-px", 2, out="expected") == 1
    assert run_inspect("photos", "--mm-per-px", 2, "--cluster", "local") == 1

    assert read_outputs("out") == read_outputs("expected")
    assert not ray.is_initialized()


@pytest.mark.slow
def test_two_nodes_survive_killed_worker_and_driver(
    run_inspect, inspected_names, darkness_model, two_node_address
):
    first = save_image(Path("photos/0.jpg"), create_cracked_image((1200, 1600))[0])
    for index in range(1, PHOTO_COUNT):
        shutil.copy(first, first.with_stem(str(index)))
    command = [sys.executable, "-m", "crack_tf_launcher", "inspect", "photos", "--out", "out"]
    command += ["--model", darkness_model, "--detector", "none", "--cluster", two_node_address]

    with subprocess.Popen(command, env=os.environ | cluster.LOOPBACK_ENVIRONMENT) as driver:
        try:
            wait_until(lambda: count_finished() and list_worker_ids(os.getpid()), driver)
            os.kill(next(iter(list_worker_ids(os.getpid()))), signal.SIGKILL)
            target_count = count_finished() + 5
            wait_until(lambda: count_finished() >= target_count, driver)
        finally:
            driver.kill()
    finished_lines = Path("out/results.jsonl").read_bytes().splitlines()[:target_count]
    assert count_finished() < PHOTO_COUNT

    assert run_inspect("photos", "--cluster", two_node_address) == 0

    assert inspected_names == []  # The driver inspects nothing itself.
    assert set(finished_lines) <= set(Path("out/results.jsonl").read_bytes().splitlines())
    assert list(read_field("status").values()) == ["cracked"] * PHOTO_COUNT
    run_inspect("photos", out="expected")
    assert read_outputs("out") == read_outputs("expected")


@pytest.mark.slow
def test_photo_that_kills_its_worker_fails_alone(
    darkness_model, two_node_address, tmp_path, monkeypatch
):
    def exit_on_first_photo(task, photos):
        return os._exit(1) if photos[0].name == "a.jpg" else ["done"]

    def create_batch(name):
        fields = {"photo_sha256": None, "scale_setting": {}, "limit_mm": None}
        return [Job(Path(name), name, given_path=name, source=name, settings_sha256="", **fields)]

    monkeypatch.setattr(cluster, "try_process_batch", exit_on_first_photo)
    monkeypatch.setattr(cluster, "MAX_RETRIES", 1)
    settings, output = Settings(darkness_model, detector=None), OutputDirectory(tmp_path)
    task = SurveyTask(settings.create_inspector(), output)

    with output.acquire_lock(), cluster.open_cluster(two_node_address, task, settings) as executor:
        (failure,), other = executor.process_batches(map(create_batch, ["a.jpg", "b.jpg"]))

    assert "its worker died 2 times" in failure.error
    assert other == ["done"]


def test_chunks_keep_order_and_grow_to_limit():
    chunks = list(cluster.split_into_growing_chunks(range(20_000)))

    assert [item for chunk in chunks for item in chunk] == list(range(20_000))
    assert [len(chunk) for chunk in chunks[:257]] == [1] * 256 + [2]
    assert max(map(len, chunks)) == 64
