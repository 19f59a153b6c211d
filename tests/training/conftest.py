import csv

import pytest
from drawing import save_mask_dataset
from fast_training import reduce_graph_cost

from crack_tf.models import yolo
from crack_tf.models.blocks import conv_bn
from crack_tf.training import Recipe


@pytest.fixture(autouse=True)
def use_reduced_graph_cost():
    with reduce_graph_cost():
        yield


@pytest.fixture
def detector_args(monkeypatch):
    """`model_args` for a YOLOv3 with a five-convolution backbone and a 64 px input."""

    def build_features(x):
        names = ["conv_stem", "stage_1", "stage_2", "stage_3", "stage_4"]
        return [x := conv_bn(x, 16, 3, name, stride=2) for name in names]

    monkeypatch.setitem(yolo.PRESETS, "shallow", yolo.Preset(build_features, None, 0.125, 256))
    return {"preset": "shallow", "input_px": 64}


@pytest.fixture
def dataset(tmp_path):
    save_mask_dataset(tmp_path / "walls/train")
    save_mask_dataset(tmp_path / "walls/val", count=2)
    return tmp_path / "walls"


@pytest.fixture
def recipe(darkness_model):
    """Fine-tunes a one-layer segmenter that is already perfect on `dataset`."""
    return Recipe(
        start_from=str(darkness_model), epochs=1, steps_per_epoch=2, crop_px=64, changes=[]
    )


@pytest.fixture
def read_history():
    def read(directory):
        rows = csv.DictReader((directory / "history.csv").read_text().splitlines())
        return [{name: float(value) for name, value in row.items() if value} for row in rows]

    return read
