"""`crack_tf.classify` and its command, with a classifier whose output is known."""

import csv

import numpy as np
import pytest
from drawing import build_threshold_classifier, create_cracked_image, save_image, save_patches

import crack_tf
import crack_tf_launcher
from crack_tf.inference.classifier import aggregate_patch_probabilities


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "darkness.keras"
    build_threshold_classifier().save(path)
    return path


def run_command(*arguments):
    return crack_tf_launcher.main(list(map(str, arguments)))


@pytest.mark.parametrize("names", [("crack", "no_crack"), ("no_crack", "crack")])
def test_patch_gets_probability_and_heat_map(names):
    result = crack_tf.classify(
        create_cracked_image((227, 200), row=80)[0], model=build_threshold_classifier(names)
    )

    assert result.label == "crack"
    assert result.crack_probability == pytest.approx(1 / (1 + np.exp(5 - 4000 / 227)), abs=1e-4)
    assert result.heat_map.shape == (29, 25)
    assert result.heat_map.mean(1).argmax() == 80 // 8
    assert "<img" in result._repr_html_()


@pytest.mark.parametrize("size", [(1, 1), (31, 500), (321, 321)])
@pytest.mark.parametrize("fixed_px", [None, 64])
def test_any_image_size_is_classified(size, fixed_px):
    result = crack_tf.classify(
        np.full(size, 200, "uint8"), model=build_threshold_classifier(size=fixed_px)
    )

    assert (result.label, result.heat_map.any()) == ("no_crack", False)


def test_large_image_is_scanned_at_full_resolution(model):
    image = create_cracked_image((1500, 2000), row=1000)[0]  # Downscaling would lose the crack.

    result = crack_tf.classify(image, model=model)

    assert result.label == "crack"
    assert result.patch_probabilities.shape == (8, 10)
    assert abs(8 * result.heat_map.mean(1).argmax() - 1000) <= 8


def test_isolated_false_positive_patches_do_not_give_crack():
    rng = np.random.default_rng(0)
    for _ in range(20):
        patches = rng.uniform(0, 0.4, (18, 26))
        patches[tuple(rng.integers(18, size=(2, 3)))] = 0.99  # False positives.
        assert aggregate_patch_probabilities(patches) < 0.5

        patches[5, 3:7] = 0.99
        assert aggregate_patch_probabilities(patches) > 0.5
    assert aggregate_patch_probabilities(np.array([[0.7]])) == pytest.approx(0.7)


def test_command_writes_table_and_reports_failures(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "=裂缝.png", create_cracked_image((227, 227))[0])
    save_image(tmp_path / "wall.png", np.full((500, 700), 200, "uint8"))
    (tmp_path / "empty.jpg").write_bytes(b"")

    for _ in range(2):  # The second run must ignore the first one's heat maps.
        assert run_command("classify", ".", "--out", "t.csv", "--model", model) == 1

    assert list(csv.reader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())) == [
        ["path", "crack_probability", "label"],
        ["'=裂缝.png", "1.0000", "crack"],
        ["empty.jpg", "", "failed"],
        ["wall.png", "0.0019", "no_crack"],
    ]
    assert "FAILED: empty.jpg" in capsys.readouterr().err
    assert [path.name for path in tmp_path.glob("t_maps/*.jpg")] == ["wall.png.jpg"]


def test_batched_patches_keep_order_and_fail_individually(model, tmp_path):
    for i in range(20):
        image = create_cracked_image((60, 50 + 10 * (i % 2)), row=40 if i % 3 else 99)[0]
        save_image(tmp_path / f"{i:02}.jpg", image)
    (tmp_path / "10.jpg").write_bytes((tmp_path / "10.jpg").read_bytes()[:-200])

    results = crack_tf.classify(tmp_path, model=model, progress=False)

    expected = ["crack" if i % 3 else "no_crack" for i in range(20)]
    expected[10] = "failed"
    assert [result.label for result in results] == expected
    assert [result.heat_map.shape for result in results[:2]] == [(8, 7), (8, 8)]


def test_table_with_other_columns_is_not_overwritten(model, tmp_path):
    (tmp_path / "mine.csv").write_text("pier,notes\n")

    with pytest.raises(ValueError, match="other columns"):
        crack_tf.classify(save_patches(tmp_path, 1), tmp_path / "mine.csv", model=model)
    assert (tmp_path / "mine.csv").read_text() == "pier,notes\n"


def test_model_for_other_task_raises(model, darkness_model):
    with pytest.raises(ValueError, match="classifier"):
        crack_tf.classify(create_cracked_image()[0], model=darkness_model)
    with pytest.raises(ValueError, match="`classify`"):
        crack_tf.inspect(create_cracked_image()[0], model=model)


def test_table_holds_relative_paths(model, tmp_path):
    path = save_image(tmp_path / "patches/a.png", create_cracked_image()[0])

    assert crack_tf.classify(path, tmp_path / "out/t.csv", model=model).path == str(path)
    assert "\n../patches/a.png," in (tmp_path / "out/t.csv").read_text("utf-8")
