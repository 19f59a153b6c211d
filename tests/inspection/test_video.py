"""Key frame selection, on videos that pan across a generated wall."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from survey_helpers import read_field

from crack_tf.inspection.video import FrameSample, read_frame, select_key_frames, select_samples

WIDTH, HEIGHT, FRAME_RATE = 320, 240, 25


def draw_wall(width=1300, seed=0):
    noise = np.random.default_rng(seed).normal(0, 45, (HEIGHT, width))
    return (185 + cv2.GaussianBlur(noise, (0, 0), 1)).clip(0, 255).astype("uint8")


def pan(wall, step_px=10):
    lefts = range(0, wall.shape[1] - WIDTH + 1, step_px)
    return [wall[:, left : left + WIDTH] for left in lefts]


def save_video(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), FRAME_RATE, (WIDTH, HEIGHT))
    for frame in frames:
        writer.write(cv2.cvtColor(frame, cv2.COLOR_GRAY2BGR))
    writer.release()
    return Path(path)


def select_indices(path):
    return [round(time_ms * FRAME_RATE / 1000) for time_ms in select_key_frames(path)]


def test_key_frames_are_sharp_distinct_and_overlapping(tmp_path):
    frames = [
        frame if index % 7 == 0 else cv2.blur(frame, (9, 1))
        for index, frame in enumerate(pan(draw_wall()))
    ]

    indices = select_indices(save_video(tmp_path / "a.mp4", frames))

    assert [index % 7 for index in indices] == [0] * len(indices)
    assert (indices[0], indices[-1]) == (0, 98)
    shifts = 10 * np.diff(indices) / WIDTH
    assert shifts.max() <= 0.7
    assert shifts[:-1].min() >= 0.3


def test_static_scenes_give_one_frame_each(tmp_path):
    frames = [draw_wall(WIDTH, seed) for seed in (0, 1) for _ in range(40)]

    first, second = select_indices(save_video(tmp_path / "a.mp4", frames))

    assert first < 40 <= second


def test_featureless_video_gives_one_frame_per_second(tmp_path):
    frames = [np.zeros((HEIGHT, WIDTH), "uint8")] * (3 * FRAME_RATE)

    assert select_indices(save_video(tmp_path / "a.mp4", frames)) == [0, 25, 50]


@pytest.mark.parametrize("seed", range(5))
def test_selection_covers_any_camera_path(seed):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.normal(0.01, 0.04, (300, 2)), axis=0)
    shot = [
        FrameSample(index, rng.random(), np.array([(1, 0, x), (0, 1, y), (0, 0, 1)]))
        for index, (x, y) in enumerate(positions)
    ]

    selected = positions[[sample.time_ms for sample in select_samples(shot)]]

    assert np.abs(np.diff(selected, axis=0)).max() <= 0.7
    assert np.abs(selected[[0, -1]] - positions[[0, -1]]).max() <= 0.1


def test_read_frame_seeks_to_exact_frame(tmp_path):
    frames = pan(draw_wall())
    path = save_video(tmp_path / "a.mp4", frames)

    for index in (0, 1, 37, 98):
        image = read_frame(path, 40 * index)[..., 1].astype(int)
        assert np.argmin([np.abs(image - frame).mean() for frame in frames]) == index


def test_survey_inspects_key_frames_once(run_inspect, inspected_names):
    wall = draw_wall()
    wall[100:104, 1000:] = 20
    save_video("flight.mp4", pan(wall)).rename("桥 %03d.MP4")

    assert run_inspect(".") == run_inspect(".") == 0

    statuses = read_field("status")
    assert list(statuses) == sorted(inspected_names)
    assert all(name.startswith("桥 %03d.MP4#t=") for name in statuses)
    assert list(statuses.values())[:: len(statuses) - 1] == ["no cracks found", "cracked"]


def test_damaged_videos_are_reported_as_failed(run_inspect):
    data = save_video("cut.avi", pan(draw_wall()), "MJPG").read_bytes()
    Path("cut.avi").write_bytes(data[: len(data) // 2])
    Path("junk.mp4").write_bytes(b"junk")

    assert run_inspect(".") == 1

    *readable, truncated, junk = read_field("error").values()
    assert set(readable) == {None}
    assert "cannot be decoded up to 3.92 s" in truncated
    assert "not a video" in junk
