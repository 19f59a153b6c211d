"""Selection of crack classes by name and by `crack_value`, in shapes and in mask legends."""

import numpy as np
import pytest
from drawing import save_image
from label_files import SIZE, save_test_image, write_text
from PIL import Image

from crack_tf.data.formats.crack_classes import is_crack_name
from crack_tf.data.samples import read_samples


def save_stripes(directory, class_names):
    """Saves a YOLO image in which class `i` is a polygon of 200 px over the row `10 * i`."""
    save_test_image(directory / "a.jpg")
    rows = [
        f"{i} 0 {i / 10} 1 {i / 10} 1 {i / 10 + 0.01} 0 {i / 10 + 0.01}"
        for i in range(len(class_names))
    ]
    write_text(directory / "a.txt", "\n".join(rows))
    write_text(directory / "classes.txt", "\n".join(class_names))


def read_selected_stripes(directory, crack_value=None):
    mask = read_samples(directory, crack_value)[0].load()[1]
    return (np.flatnonzero(mask.all(1)) // 10).tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *[(name, True) for name in ("Cracks", "hairline crack", "crack_2", "横向裂缝")],
        *[(name, False) for name in ("rust", "Non-cracked", "no_crack", "crack-free", "无裂缝")],
    ],
)
def test_crack_names_are_recognized(name, expected):
    assert is_crack_name(name) == expected


@pytest.mark.filterwarnings("error::UserWarning")
def test_crack_subclasses_are_all_selected_by_default(tmp_path):
    save_stripes(tmp_path, ["crack", "rust", "hairline crack", "Wide_Crack"])

    assert read_selected_stripes(tmp_path) == [0, 2, 3]
    assert read_selected_stripes(tmp_path, "all") == [0, 1, 2, 3]
    assert read_selected_stripes(tmp_path, (0, 2, 3)) == [0, 2, 3]


def test_ambiguous_class_requires_crack_value_and_omission_warns(tmp_path):
    save_stripes(tmp_path, ["crack", "sealed crack", "fissure"])

    with pytest.raises(ValueError, match="'sealed crack' may or may not be a crack"):
        read_samples(tmp_path)
    with pytest.warns(UserWarning, match="'sealed crack'.* counts as background"):
        assert read_selected_stripes(tmp_path, [0, "Fissure"]) == [0, 2]
    with pytest.raises(ValueError, match="but `crack_value` is 'fisure'"):
        read_samples(tmp_path, [0, "fisure"])


@pytest.mark.parametrize("mode", ["L", "P"])
@pytest.mark.parametrize(
    ("name", "legend"),
    [
        ("_classes.csv", "Pixel Value, Class\n0, background\n1, spalling\n2, crack\n"),
        ("labelmap.txt", "# label:rgb\nbackground:0,0,0::\nspalling:128,0,0::\ncrack:0,128,0::"),
        ("class_names.txt", "_background_\nspalling\ncrack"),
    ],
)
def test_legend_names_mask_values(tmp_path, mode, name, legend):
    write_text(tmp_path / name, legend)
    for stem, class_ids in [("a", [1, 2]), ("b", [1])]:
        indices = np.zeros(SIZE, "uint8")
        for class_id in class_ids:
            indices[10 * class_id] = class_id
        mask = Image.fromarray(indices)
        if mode == "P":
            mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
        save_test_image(tmp_path / f"{stem}.jpg")
        save_image(tmp_path / f"{stem}_mask.png", mask)

    assert [sample.has_cracks for sample in read_samples(tmp_path)] == [True, False]
    assert read_selected_stripes(tmp_path) == [2]
    with pytest.warns(UserWarning, match="'crack'.* counts as background"):
        assert read_selected_stripes(tmp_path, "spalling") == [1]


@pytest.mark.parametrize("crack_value", [[], 0.5, {"crack"}])
def test_invalid_crack_value_is_rejected(tmp_path, crack_value):
    save_stripes(tmp_path, ["crack"])

    with pytest.raises(ValueError, match="`crack_value` must be"):
        read_samples(tmp_path, crack_value)
