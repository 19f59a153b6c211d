import pytest

import crack_tf_launcher


@pytest.mark.parametrize(
    ("batch_size", "options", "expected"),
    [(1, [], False), (12, [], True), (12, ["--batch-size=1"], False)],
)
def test_onednn_is_disabled_for_a_batch_size_of_one(tmp_path, batch_size, options, expected):
    (tmp_path / "mine.toml").write_text(f"batch_size = {batch_size}")
    command = ["train", str(tmp_path / "mine.toml"), "--data", "a", "--out", "b", *options]

    arguments = crack_tf_launcher.build_parser().parse_args(command)

    assert crack_tf_launcher.should_enable_onednn(arguments) is expected
