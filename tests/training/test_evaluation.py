from drawing import create_cracked_image, save_image

import crack_tf
import crack_tf_launcher
from crack_tf.training import evaluate


def test_command_prints_a_table(dataset, darkness_model, capsys):
    assert crack_tf_launcher.main(["evaluate", str(darkness_model), f"--data={dataset}/val"]) == 0

    assert capsys.readouterr().out.count("100.0%") == 11


def test_scored_mask_is_the_one_that_inspect_reports(tmp_path, darkness_model):
    image, _ = create_cracked_image()
    image[90:94, 20:24] = 0  # Post-processing removes this speck from the model's output.
    save_image(tmp_path / "images/a.png", image)
    save_image(
        tmp_path / "masks/a.png", crack_tf.inspect(image, model=darkness_model, detector=None).mask
    )

    assert evaluate(darkness_model, tmp_path, progress=False)["iou"] == 1
    assert evaluate(darkness_model, tmp_path, raw=True, progress=False)["iou"] == 800 / 816
