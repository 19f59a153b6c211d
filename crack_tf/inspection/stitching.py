"""The last stage of `inspect`: finds each directory's surfaces, and saves their layout and mosaics.

It reads only the survey's own thumbnails and copies. So it is the same after a resumed run, a
cluster's run or a video, and it includes photos whose originals are gone.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import batched

import msgspec
import numpy as np
from tqdm.auto import tqdm

from crack_tf import __version__
from crack_tf.image.io import PhotoError, encode_jpeg, read_photo, read_photo_downscaled
from crack_tf.image.transforms import shrink_image
from crack_tf.inspection.batch_runner import map_concurrently
from crack_tf.inspection.layout import (
    PlacedPhoto,
    SurfaceLayout,
    SurveyLayout,
    UnjoinedPair,
    get_layout_path,
    read_layout_file,
    save_layout,
)
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import THUMBNAIL_MAX_SIDE_PX
from crack_tf.inspection.registration_cache import RegistrationCache, get_cache_path
from crack_tf.inspection.results_file import reject_malformed_record
from crack_tf.mapping.candidates import Pair, choose_pairs
from crack_tf.mapping.crack_merging import UNASSESSED_PENALTY
from crack_tf.mapping.features import Features, compute_features, to_working_image
from crack_tf.mapping.grouping import PhotoGroup, group_photos, register_candidates
from crack_tf.mapping.mosaic import Mosaic
from crack_tf.mapping.registration import DATES_DIFFER, Registration, register_pair
from crack_tf.measurement.image_quality import THERMAL, Quality

PROGRESS_FORMAT = "Stitching: {l_bar}{bar}| {elapsed}"
MOSAIC_DIRECTORY = "mosaics/"
MIN_PHOTO_SIDE_PX = 300  # Of the longer side. A smaller image is a data set's patch.
MAX_DAYS_APART = 31  # Or an old, sharper photo would give the width of a crack that has grown.
MAX_PHOTOS_PER_BLOCK = 5000  # Bounds the memory for one directory's keypoints.


class SavedPhoto(msgspec.Struct):
    """The fields of a result that stitching needs. Decoding them skips the cracks."""

    name: str
    files: dict[str, str]
    size: tuple[int, int] | None = None
    photo_sha256: str | None = None
    error: str | None = None
    fragment: str = ""
    taken: str | None = None
    gps: tuple[float, float] | None = None
    quality: Quality | None = None

    @property
    def is_stitchable(self) -> bool:
        """The windows of an orthomosaic never overlap, and a thermal image shows no cracks."""
        is_thermal = self.quality is not None and self.quality.problem == THERMAL
        if self.error or is_thermal or self.fragment.startswith("#xywh"):
            return False
        return max(self.size or [0]) >= MIN_PHOTO_SIDE_PX and "thumbnail" in self.files


def invalidate_layout(output: OutputDirectory, changed_names: Collection[str]) -> None:
    """Removes from the saved layout the directories of photos that a run is about to replace."""
    if not changed_names or not get_layout_path(output).exists():
        return
    layout = _read_previous_layout(output)
    changed = {_get_directory(name) for name in changed_names}
    digests = layout.directory_digests
    layout = SurveyLayout(
        [s for s in layout.surfaces if _get_directory(s.id) not in changed],
        [pair for pair in layout.unjoined if _get_directory(pair.photos[0]) not in changed],
        directory_digests={name: digests[name] for name in digests.keys() - changed},
    )
    save_layout(output, layout)


def stitch_survey(output: OutputDirectory, progress: bool = False) -> list[str]:
    """Brings the layout and the mosaics up to date with the saved results.

    The caller holds the directory's lock. A directory whose photos are unchanged is skipped.

    Returns:
        Sentences for the summary.
    """
    previous = _read_previous_layout(output)
    previous_surfaces, previous_pairs = defaultdict(list), defaultdict(list)
    for surface in previous.surfaces:
        previous_surfaces[_get_directory(surface.id)].append(surface)
    for pair in previous.unjoined:
        previous_pairs[_get_directory(pair.photos[0])].append(pair)

    layout, unreadable_names = SurveyLayout(is_stitched=True), []
    directories = _list_directories(output)
    total = sum(map(len, directories.values()))
    with tqdm(total=total, bar_format=PROGRESS_FORMAT, disable=not progress, delay=2) as bar:
        for directory, photos in directories.items():
            digest = _compute_directory_digest(photos)
            surfaces, unjoined = previous_surfaces[directory], previous_pairs[directory]
            has_files = all(output.resolve(f).exists() for s in surfaces for f in s.files.values())
            if digest == previous.directory_digests.get(directory) and has_files:
                bar.update(len(photos))
            else:
                stitcher = DirectoryStitcher(output, directory, bar)
                surfaces, unjoined = stitcher.stitch(photos)
                unreadable_names += stitcher.unreadable_names
                digest = "" if stitcher.unreadable_names else digest
            layout.surfaces.extend(surfaces)
            layout.unjoined.extend(unjoined)
            layout.directory_digests[directory] = digest
    save_layout(output, layout)
    _remove_unused_mosaics(output, layout)
    if not unreadable_names:
        return []
    return [
        "Photos whose thumbnail is unreadable, so that their cracks may count twice: "
        f"{len(unreadable_names)}, the first is {unreadable_names[0][:200]!r}."
    ]


def remove_layout(output: OutputDirectory) -> None:
    """Makes each photo a surface by itself."""
    get_layout_path(output).unlink(missing_ok=True)
    _remove_unused_mosaics(output, SurveyLayout())


class DirectoryStitcher:
    """Registers the photos of one directory, through its cache, and writes their mosaics.

    Attributes:
        unreadable_names: The photos that were left out because their thumbnail is unreadable.
    """

    def __init__(self, output: OutputDirectory, directory: str, progress_bar: tqdm) -> None:
        self._output, self._directory, self._progress_bar = output, directory, progress_bar
        self._cache_path = get_cache_path(output, directory)
        self._saved = RegistrationCache.load(self._cache_path)
        self._used = RegistrationCache()
        self.unreadable_names: list[str] = []

    def stitch(
        self, photos: Sequence[SavedPhoto]
    ) -> tuple[list[SurfaceLayout], list[UnjoinedPair]]:
        """Returns the surfaces, and the pairs that may count twice."""
        photos = sorted(photos, key=lambda photo: (photo.taken or "", photo.name))
        surfaces: list[SurfaceLayout] = []
        unjoined = []
        for block in batched(photos, MAX_PHOTOS_PER_BLOCK, strict=False):
            loaded = zip(block, map_concurrently(self._load_features, block), strict=True)
            features = {photo.name: item for photo, item in loaded if item}
            readable = [photo for photo in block if photo.name in features]
            groups, problems = self._group(readable, list(features.values()))
            for group in groups:
                surfaces.append(self._save_surface(len(surfaces) + 1, readable, group))
            for (i, j), reason in problems.items():
                unjoined.append(UnjoinedPair((readable[i].name, readable[j].name), reason))
        self._used.save(self._cache_path)
        return surfaces, unjoined

    def _group(
        self, photos: Sequence[SavedPhoto], features: Sequence[Features]
    ) -> tuple[list[PhotoGroup], dict[Pair, str]]:
        if len(photos) < 2:
            return [], {}

        def register(pair: Pair) -> Registration | None:
            key = " ".join(_get_key(photos[index]) for index in pair)
            if key in self._saved.pairs:
                self._used.pairs[key] = self._saved.pairs[key]
            else:
                with suppress(PhotoError):  # `_read_thumbnail` has recorded the photo.
                    source, target = (features[index] for index in pair)
                    self._used.pairs[key] = register_pair(source, target, require_same_lines=True)
            registration = self._used.pairs.get(key)
            if registration and _count_days_between(*(photos[i] for i in pair)) > MAX_DAYS_APART:
                return replace(registration, problem=DATES_DIFFER)
            return registration

        rounds = choose_pairs(features, [photo.gps for photo in photos])
        progress_steps = map(len, np.array_split(range(len(photos)), len(rounds)))

        def register_round(pairs: Sequence[Pair]) -> list[Registration | None]:
            results = list(map_concurrently(register, pairs))
            self._progress_bar.update(next(progress_steps))
            return results

        registrations = register_candidates(rounds, register_round)
        return group_photos([item.size for item in features], registrations)

    def _load_features(self, photo: SavedPhoto) -> Features | None:
        def load_gray() -> np.ndarray:
            return to_working_image(self._read_thumbnail(photo))

        key = _get_key(photo)
        if key in self._saved.keypoints:
            self._used.keypoints[key] = self._saved.keypoints[key]
        else:
            with suppress(PhotoError):
                features = compute_features(load_gray())
                self._used.keypoints[key] = features.points, features.descriptors
        if key not in self._used.keypoints or photo.size is None:
            return None
        return Features(photo.size, *self._used.keypoints[key], load_gray)

    def _read_thumbnail(self, photo: SavedPhoto) -> np.ndarray:
        try:
            return read_photo(self._output.resolve(photo.files["thumbnail"]))
        except PhotoError:
            if photo.name not in self.unreadable_names:
                self.unreadable_names.append(photo.name)
            raise

    def _save_surface(
        self, number: int, photos: Sequence[SavedPhoto], group: PhotoGroup
    ) -> SurfaceLayout:
        placed_photos = [
            PlacedPhoto(
                photos[index].name,
                photos[index].photo_sha256,
                placement.size,
                tuple(map(tuple, placement.homography.tolist())),  # type: ignore[arg-type]
                placement.error_px,
            )
            for index, placement in group.placements.items()
        ]
        surface_id = f"{self._directory}/surface-{number}".removeprefix("/")
        layout = SurfaceLayout(surface_id, group.size, sorted(placed_photos, key=lambda p: p.name))
        mosaic = self._render_mosaic(photos, group)
        images = {
            "photo": (f"{surface_id}.jpg", mosaic),
            "thumbnail": (
                f"{surface_id}.thumbnail.jpg",
                shrink_image(mosaic, THUMBNAIL_MAX_SIDE_PX),
            ),
        }
        files = {
            kind: self._output.write(MOSAIC_DIRECTORY + name, encode_jpeg(image))
            for kind, (name, image) in images.items()
        }
        return replace(layout, files=files)

    def _render_mosaic(self, photos: Sequence[SavedPhoto], group: PhotoGroup) -> np.ndarray:
        """Draws the photos from the coarsest to the finest, as their cracks take precedence."""
        mosaic = Mosaic(group.size, len(group.placements))

        def get_resolution(index: int) -> float:
            quality = photos[index].quality or Quality(None)
            penalty = 1 + UNASSESSED_PENALTY * quality.unassessed_fraction
            return group.placements[index].zoom * (quality.finest_width_px or 1) * penalty

        def read_image(index: int) -> np.ndarray | None:
            photo, side_px = photos[index], mosaic.get_required_side_px(group.placements[index])
            if side_px > THUMBNAIL_MAX_SIDE_PX:
                with suppress(PhotoError, KeyError):
                    path = self._output.resolve(photo.files["photo"])
                    return read_photo_downscaled(path, side_px)[0]
            with suppress(PhotoError):
                return self._read_thumbnail(photo)
            return None

        indices = sorted(group.placements, key=get_resolution, reverse=True)
        for index, image in zip(indices, map_concurrently(read_image, indices), strict=True):
            if image is not None:
                mosaic.add_photo(image, group.placements[index])
        return mosaic.image


def _read_previous_layout(output: OutputDirectory) -> SurveyLayout:
    with suppress(ValueError):  # A damaged file is replaced.
        return read_layout_file(output)
    return SurveyLayout()


def _get_directory(name: str) -> str:
    return name.rpartition("/")[0]


def _count_days_between(photo: SavedPhoto, other: SavedPhoto) -> int:
    """Returns 0 unless both photos have a capture time."""
    if not photo.taken or not other.taken:
        return 0
    return abs(date.fromisoformat(photo.taken[:10]) - date.fromisoformat(other.taken[:10])).days


def _get_key(photo: SavedPhoto) -> str:
    return photo.photo_sha256 or photo.name


def _read_saved_photos(output: OutputDirectory) -> Iterator[SavedPhoto]:
    decoder = msgspec.json.Decoder(SavedPhoto)
    for line in output.read_lines():
        with reject_malformed_record(line.location):
            photo = decoder.decode(line.data)
        yield photo


def _list_directories(output: OutputDirectory) -> dict[str, list[SavedPhoto]]:
    """Returns the stitchable photos of each directory that has two or more."""
    directories = defaultdict(list)
    for photo in _read_saved_photos(output):
        if photo.is_stitchable:
            directories[_get_directory(photo.name)].append(photo)
    return {name: photos for name, photos in directories.items() if len(photos) > 1}


def _compute_directory_digest(photos: Sequence[SavedPhoto]) -> str:
    identity = [__version__, *((photo.name, photo.photo_sha256) for photo in photos)]
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()


def _remove_unused_mosaics(output: OutputDirectory, layout: SurveyLayout) -> None:
    used_names = {name for surface in layout.surfaces for name in surface.files.values()}
    for name in output.list_written(MOSAIC_DIRECTORY):
        if name not in used_names:
            output.remove(name)
