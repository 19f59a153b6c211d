import pytest
from label_files import BOX, format_coco, format_voc, save_test_image, write_text

from crack_tf.data.box_samples import read_box_samples

# Expands to 9^10 items if its aliases are copied, or if a message prints it.
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(10)
)
DEEP_LIST = "[" * 200_000 + "]" * 200_000


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("data.yaml", f"{ALIAS_BOMB}names: [*a10]", "class names must be strings"),
        ("data.yaml", f"{ALIAS_BOMB}train: *a10", "must be a string"),
        ("data.yaml", f"names: {'- ' * 5000}x".replace(" ", "\n ", 1), "nested too deeply"),
        ("data.yaml", "#" * 1_000_001, "exceeds the limit"),
        ("a.json", f'{{"imagePath": "a.jpg", "shapes": {DEEP_LIST}}}', ""),
        ("coco.json", f'{{"images": {DEEP_LIST}}}', ""),
    ],
    ids=["aliased names", "aliased split", "deep YAML", "large YAML", "deep LabelMe", "deep COCO"],
)
def test_oversized_structure_is_rejected(tmp_path, name, text, message):
    save_test_image(tmp_path / "a.jpg")
    write_text(tmp_path / "a.txt", "")
    write_text(tmp_path / name, text)

    with pytest.raises(ValueError, match=f"{name}.*{message}") as error:
        read_box_samples(tmp_path)
    assert len(str(error.value)) < 500


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "裂缝"),
        ("data.yaml", "names: [裂缝]"),
        ("a.json", '{"imagePath": "裂缝.jpg", "shapes": []}'),
        ("coco.json", format_coco().replace("Cracks", "裂缝")),
        ("a.xml", format_voc(("裂缝", BOX))),
        ("a.xml", '<?xml version="1.0" encoding="GBK"?>' + format_voc(("裂缝", BOX))),
    ],
    ids=["text", "YAML", "LabelMe", "COCO", "XML", "declared XML"],
)
def test_gbk_file_gets_advice_to_use_utf_8(tmp_path, name, text):
    save_test_image(tmp_path / "a.jpg")
    write_text(tmp_path / "a.txt", "")
    (tmp_path / name).write_bytes(text.encode("gbk"))

    with pytest.raises(ValueError, match=f"{name}.*ave it as UTF-8"):
        read_box_samples(tmp_path)
