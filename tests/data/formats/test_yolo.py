import pytest
from label_files import BOX, format_yolo, save_labeled_image, save_test_image, write_text

from crack_tf.data.box_samples import read_box_samples
from crack_tf.data.samples import read_samples

ORIENTED_BOX = "0 0.1 0.3 0.2 0.1 0.4 0.5 0.3 0.7"


@pytest.mark.parametrize("line", [format_yolo(("crack", BOX)), "0 0.1 0.1 0.3 0.2 0.2 0.4"])
def test_confidence_column_is_ignored(tmp_path, line):
    (sample,) = read_box_samples(save_labeled_image(tmp_path, "a.txt", f"{line} 0.83"))

    assert sample.boxes.tolist() == [BOX]


def test_oriented_boxes_give_boxes_but_no_masks(tmp_path):
    save_labeled_image(tmp_path, "a.txt", ORIENTED_BOX)

    for label_format in (None, "yolo-obb"):
        (sample,) = read_box_samples(tmp_path, label_format)
        assert (sample.boxes.tolist(), sample.geometries) == ([[20, 10, 80, 70]], ("oriented box",))
        with pytest.raises(ValueError, match="oriented box"):
            read_samples(tmp_path, label_format=label_format)
    assert read_samples(tmp_path, label_format="yolo")[0].has_cracks


def test_label_studio_notes_are_not_coco(tmp_path):
    save_test_image(tmp_path / "images/a.jpg")
    write_text(tmp_path / "labels/a.txt", format_yolo(("crack", BOX)))
    write_text(tmp_path / "classes.txt", "Crack")
    write_text(tmp_path / "notes.json", '{"categories": [{"id": 0, "name": "Crack"}], "info": {}}')

    assert read_box_samples(tmp_path)[0].labels == ("crack",)


def test_own_classes_txt_takes_precedence_over_yaml_in_parent_directory(tmp_path):
    write_text(tmp_path / "data.yaml", "names: [crack]")
    save_test_image(tmp_path / "mine/images/a.jpg")
    write_text(tmp_path / "mine/labels/a.txt", "0 0.5 0.5 0.2 0.2")
    write_text(tmp_path / "mine/classes.txt", "spalling")

    assert read_box_samples(tmp_path / "mine")[0].labels == ("spalling",)
