import json
import socket
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
from processes import run_in_subprocess

from crack_tf.training.distribution import describe_devices, has_gpu


@pytest.fixture
def model_path(tmp_path):
    layers = [
        keras.Input((None, None, 3)),
        keras.layers.BatchNormalization(),
        keras.layers.Conv2D(1, 1, activation="sigmoid"),
    ]
    keras.Sequential(layers).save(tmp_path / "start.keras")
    return tmp_path / "start.keras"


@pytest.mark.slow
def test_mirrored_run_with_an_indivisible_batch_resumes(
    dataset, model_path, tmp_path, read_history
):
    run_in_subprocess(
        f"""
        import pytest
        import tensorflow as tf
        from crack_tf.training import Recipe, train
        from crack_tf.training.checkpoint import Checkpoint

        (cpu,) = tf.config.list_physical_devices("CPU")
        configurations = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(cpu, configurations)
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        recipe = Recipe(
            start_from="start.keras", epochs=2, steps_per_epoch=2, batch_size=3, crop_px=32,
            changes=[], apsd={{"weight": 0.2}},
        )
        save_epoch, replica_counts = Checkpoint.on_epoch_end, []

        def save_and_stop(self, epoch, logs):
            replica_counts.append(self.model.distribute_strategy.num_replicas_in_sync)
            save_epoch(self, epoch, logs)
            self.model.stop_training = True

        Checkpoint.on_epoch_end = save_and_stop
        for _ in range(2):
            with pytest.warns(UserWarning, match="rounded up to 4"):
                train(recipe, {str(dataset)!r}, "run", strategy=strategy)
        assert replica_counts == [2, 2]
        """,
        tmp_path,
        CUDA_VISIBLE_DEVICES="",
    )

    assert [row["steps"] for row in read_history(tmp_path / "run")] == [0, 2, 4]


@pytest.mark.slow
def test_two_workers_on_loopback_train_identical_weights(dataset, model_path, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    # With a time budget, the workers must agree on the clock.
    (tmp_path / "recipe.toml").write_text(
        'start_from = "start.keras"\nepochs = 2\nsteps_per_epoch = 3\nminutes = 10\n'
        "crop_px = 32\nchanges = []\nlearning_rate = 0.01"
    )
    command = ["train", "recipe.toml", "--data", str(dataset), "--out", "run", "--multi-worker"]
    script = f"""
        import faulthandler, crack_tf_launcher
        faulthandler.dump_traceback_later(200, exit=True)  # A worker waits forever for a dead peer.
        assert crack_tf_launcher.main({command!r}) == 0
        """

    def run_worker(index):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        run_in_subprocess(script, tmp_path, TF_CONFIG=json.dumps(config), CUDA_VISIBLE_DEVICES="")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_worker, range(2)))

    paths = [model_path, tmp_path / "run/epoch_2.keras", tmp_path / "run/.worker-1/epoch_2.keras"]
    start, chief, worker = map(keras.saving.load_model, paths)
    assert chief.optimizer.iterations == 6
    assert not np.array_equal(chief.get_weights()[-2], start.get_weights()[-2])
    for chief_weight, worker_weight in zip(
        chief.trainable_weights, worker.trainable_weights, strict=True
    ):
        np.testing.assert_array_equal(chief_weight, worker_weight)
    # Keras updates batch normalization's statistics per worker, so they show different shards.
    assert not np.array_equal(chief.layers[0].moving_mean, worker.layers[0].moving_mean)


@pytest.mark.skipif(has_gpu(), reason="a GPU is usable")
def test_driver_without_a_usable_gpu_warns(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda command: f"/usr/bin/{command}")

    with pytest.warns(UserWarning, match="finds no GPU.*`gpu` extra"):
        assert describe_devices(None) == "CPU"
