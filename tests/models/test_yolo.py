import numpy as np
import pytest
from yolo_rows import ANCHORS

from crack_tf.models import class_names, load_model, yolov3
from crack_tf.models.darknet import load_darknet_weights


@pytest.fixture(scope="module")
def paper_model():
    return yolov3(class_names=list(map(str, range(80))))


def test_parameter_count_matches_yolov3(paper_model):
    assert sum(np.prod(weight.shape) for weight in paper_model.trainable_weights) == 61_949_149
    assert paper_model.get_layer("head_8_grid").filters == 3 * (5 + 80)


def test_darknet_file_loads_into_the_backbone(paper_model, tmp_path):
    count = 40_620_640  # darknet53.conv.74 has 162,482,580 bytes, 20 of them a header.
    path = tmp_path / "darknet53.conv.74"
    path.write_bytes(np.int32([0, 2, 0, 0, 0]).tobytes() + np.arange(count, dtype="i4").tobytes())

    load_darknet_weights(paper_model, path)

    def get_file_index(layer, weight, index):
        return paper_model.get_layer(layer).get_weights()[weight].view("i4")[index]

    assert [get_file_index("darknet_stem_bn", weight, 0) for weight in range(4)] == [32, 0, 64, 96]
    assert get_file_index("darknet_stem", 0, (0, 1, 2, 3)) == 128 + 3 * 27 + 2 * 9 + 1
    assert get_file_index("darknet_4_3_widen", 0, (2, 2, 511, 1023)) == count - 1
    path.write_bytes(bytes(1000))
    with pytest.raises(ValueError, match="not a Darknet file"):
        load_darknet_weights(paper_model, path)


def test_transfer_copies_the_backbone_and_reinitializes_the_head(tmp_path):
    source = yolov3("tiny")
    source.save(tmp_path / "source.keras")

    target = yolov3(
        "tiny", class_names=["rust"], anchors=ANCHORS, backbone_from=tmp_path / "source.keras"
    )

    def is_copied(name):
        return np.array_equal(*(model.get_layer(name).kernel for model in (source, target)))

    assert (is_copied("blocks_3_5_pw_proj"), is_copied("head_32_0_narrow")) == (True, False)
    target.save(tmp_path / "target.keras")
    assert class_names(loaded := load_model(tmp_path / "target.keras")) == ["rust"]
    assert np.array_equal(loaded.layers[-1].anchors, ANCHORS)
    with pytest.raises(ValueError, match="different backbone"):
        yolov3("resnet", backbone_from=tmp_path / "source.keras")
