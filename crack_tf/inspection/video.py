"""Key frame selection: the sharpest frames that cover a video without repeating each other.

Camera motion between consecutive frames is estimated by sparse Lucas-Kanade optical flow. Each
key frame is the sharpest of those whose view has moved far enough from the previous key frame,
but still overlaps it.
"""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from crack_tf.image.io import PhotoError
from crack_tf.image.transforms import shrink_image

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mts"})
MIN_SAMPLE_INTERVAL_MS = 30
SHARPNESS_MAX_SIDE_PX = 1920
TRACKING_MAX_SIDE_PX = 480
MIN_INLIER_COUNT = 12
# Shifts are fractions of the frame's side.
MIN_SHIFT, MAX_SHIFT = 0.3, 0.7
MAX_END_SHIFT = 0.05  # From a shot's first and last frame to a key frame.
UNTRACKED_INTERVAL_MS = 1000  # Where motion cannot be estimated, one key frame per interval.
SEEK_MARGIN_MS = 200
MAX_MISSING_END_MS = 1000

_CORNERS = np.array([(0, 1, 1, 0), (0, 0, 1, 1), (1, 1, 1, 1)], float)


@dataclass(frozen=True, slots=True)
class FrameSample:
    """One analyzed frame.

    Attributes:
        time_ms: Its presentation time.
        sharpness: The variance of its Laplacian.
        pose: 3×3 transform from the shot's first frame to this one, in fractions of the sides.
    """

    time_ms: int
    sharpness: float
    pose: np.ndarray


def select_key_frames(path: Path) -> list[int]:
    """Returns the times of a video's key frames, in milliseconds.

    If decoding stops well before the stated duration, the last time is that of the video's end.
    Reading it fails, so the undecodable part is reported.
    """
    with _open_video(path) as capture:
        frame_rate = capture.get(cv2.CAP_PROP_FPS)
        frame_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        times_ms, last_time_ms = [], 0
        for shot in _split_into_shots(capture):
            times_ms += [sample.time_ms for sample in select_samples(shot)]
            last_time_ms = shot[-1].time_ms
    if not times_ms:
        raise PhotoError(f"{path} is empty, damaged or not a video")
    end_ms = round(1000 * (frame_count - 1) / frame_rate) if frame_rate > 0 else 0
    is_truncated = end_ms - last_time_ms > max(MAX_MISSING_END_MS, 0.02 * end_ms)
    return [*times_ms, end_ms] if is_truncated else times_ms


def select_samples(shot: Sequence[FrameSample]) -> list[FrameSample]:
    """Greedily selects the key frames of a shot, which is a run of frames with known motion."""

    def find_sharpest(indices: Sequence[int]) -> int:
        return max(indices, key=lambda index: shot[index].sharpness)

    def take_within(origin: int, indices: range, max_shift: float) -> dict[int, float]:
        shifts = {}
        for index in indices:
            if (shift := _compute_shift(shot[origin], shot[index])) > max_shift:
                break
            shifts[index] = shift
        return shifts

    count = len(shot)
    selected = [find_sharpest(list(take_within(0, range(count), MAX_END_SHIFT)))]
    while True:
        current = selected[-1]
        shifts = take_within(current, range(current + 1, count), MAX_SHIFT)
        next_index = current + 1 + len(shifts)
        if candidates := [index for index, shift in shifts.items() if shift >= MIN_SHIFT]:
            selected.append(find_sharpest(candidates))
        elif next_index < count:
            selected.append(next_index)
        else:
            break
    ending = take_within(count - 1, range(count - 1, -1, -1), MAX_END_SHIFT)
    if _compute_shift(shot[selected[-1]], shot[-1]) > 2 * MAX_END_SHIFT:
        selected.append(find_sharpest(list(ending)))
    return [shot[index] for index in selected]


def read_frame(path: Path, time_ms: int) -> np.ndarray:
    """Returns the upright RGB frame with the presentation time `time_ms`."""
    # OpenCV seeks as if the frame rate were constant, so it may overshoot.
    for start_ms in (time_ms - SEEK_MARGIN_MS, time_ms - 25 * SEEK_MARGIN_MS, 0):
        with _open_video(path) as capture:
            if start_ms > 0:
                capture.set(cv2.CAP_PROP_POS_MSEC, start_ms)
            while (is_decoded := capture.grab()) and _get_time_ms(capture) < time_ms:
                pass
            if is_decoded and _get_time_ms(capture) == time_ms:
                return cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
    raise PhotoError(f"{path} is damaged: it cannot be decoded up to {time_ms / 1000:g} s")


@contextmanager
def _open_video(path: Path) -> Iterator[cv2.VideoCapture]:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # AV_LOG_QUIET.
    try:
        file = path.open("rb")
    except OSError as error:
        raise PhotoError(f"{path} cannot be read: {error.strerror}") from error
    with file:
        # With a stream, FFmpeg cannot take the file's name for a URL or a pattern.
        capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [])  # type: ignore[call-overload]
        try:
            if not capture.isOpened():
                raise PhotoError(f"{path} is empty, damaged or not a video")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield capture
        finally:
            capture.release()


def _get_time_ms(capture: cv2.VideoCapture) -> int:
    return round(capture.get(cv2.CAP_PROP_POS_MSEC))


def _read_samples(capture: cv2.VideoCapture) -> Iterator[tuple[int, float, np.ndarray]]:
    """Yields the time, the sharpness and a small grayscale copy of each sampled frame."""
    last_time_ms = -math.inf
    while capture.grab():
        time_ms = _get_time_ms(capture)
        if time_ms - last_time_ms >= MIN_SAMPLE_INTERVAL_MS:
            last_time_ms = time_ms
            gray = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY)
            gray = shrink_image(gray, SHARPNESS_MAX_SIDE_PX)
            _, stddev = cv2.meanStdDev(cv2.Laplacian(gray, cv2.CV_16S, ksize=3))
            yield time_ms, stddev.item() ** 2, shrink_image(gray, TRACKING_MAX_SIDE_PX)


def _split_into_shots(capture: cv2.VideoCapture) -> Iterator[list[FrameSample]]:
    """Starts a new shot wherever tracking is lost or regained."""
    shot: list[FrameSample] = []
    previous_gray, was_tracked = None, False
    for time_ms, sharpness, gray in _read_samples(capture):
        motion = None if previous_gray is None else _estimate_motion(previous_gray, gray)
        is_tracked = motion is not None
        if is_tracked:
            continues_shot = was_tracked or len(shot) == 1
        else:
            is_recent = bool(shot) and time_ms - shot[0].time_ms < UNTRACKED_INTERVAL_MS
            continues_shot = is_recent and not was_tracked
        if shot and not continues_shot:
            yield shot
            shot = []
        pose = motion @ shot[-1].pose if motion is not None and shot else np.eye(3)
        shot.append(FrameSample(time_ms, sharpness, pose))
        previous_gray, was_tracked = gray, is_tracked
    if shot:
        yield shot


def _estimate_motion(previous: np.ndarray, current: np.ndarray) -> np.ndarray | None:
    """Returns the 3×3 similarity transform between two frames, or `None` if tracking fails."""
    points = cv2.goodFeaturesToTrack(previous, maxCorners=100, qualityLevel=0.01, minDistance=12)
    if points is None or previous.shape != current.shape:
        return None
    tracked, status, _ = cv2.calcOpticalFlowPyrLK(previous, current, points, points.copy())
    is_found = status.ravel() == 1
    if is_found.sum() < MIN_INLIER_COUNT:
        return None
    affine, inliers = cv2.estimateAffinePartial2D(
        points[is_found], tracked[is_found], ransacReprojThreshold=1.5
    )
    if affine is None or inliers.sum() < max(MIN_INLIER_COUNT, 0.3 * len(points)):
        return None
    to_pixels = np.diag([current.shape[1], current.shape[0], 1])
    return np.linalg.inv(to_pixels) @ np.vstack([affine, (0, 0, 1)]) @ to_pixels


def _compute_shift(first: FrameSample, second: FrameSample) -> float:
    """Returns the largest displacement of a frame corner along either axis."""
    moved_corners = second.pose @ np.linalg.solve(first.pose, _CORNERS)
    return float(np.abs(moved_corners - _CORNERS).max())
