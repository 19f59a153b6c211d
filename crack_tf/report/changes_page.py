"""Renders `changes.html`, which shows each crack in both surveys under a slider.

The page aligns the two photos itself, with a CSS transform, so no image is warped or encoded here.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from markupsafe import Markup

from crack_tf.mapping.comparison import Member, Verdict
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.measurement.scale import project_points
from crack_tf.report.changes import Comparison
from crack_tf.report.compared_survey import ComparedSurvey
from crack_tf.report.locales import load_catalog, translate
from crack_tf.report.output_writer import OutputWriter
from crack_tf.report.page import JsonObject, create_environment, encode_json, format_svg_path
from crack_tf.report.width_bands import simplify_polyline

IMAGE_DIRECTORY = "changes_files/"


class ChangesPage:
    """Writes the images that the page shows, and returns the page.

    Args:
        surveys: The earlier survey and the later one.
        language: One of `locales.LANGUAGES`.
        writer: Writes to the page's directory.
    """

    def __init__(
        self, surveys: tuple[ComparedSurvey, ComparedSurvey], language: str, writer: OutputWriter
    ) -> None:
        self._surveys, self._language, self._writer = surveys, language, writer
        self._survey_by_photo = {photo: survey for survey in surveys for photo in survey.photos}
        self._photo_entries: dict[SurveyPhoto, JsonObject] = {}

    def render(
        self,
        comparison: Comparison,
        verdicts: Sequence[Verdict],
        notes: Sequence[str],
        table_name: str,
    ) -> bytes:
        """Returns the page, with its styles, scripts and figures inlined.

        Args:
            comparison: The rows and the totals.
            verdicts: The verdict behind each of `comparison.changes`.
            notes: Translated warnings.
            table_name: The name under which `changes.csv` was saved.
        """
        before, after = self._surveys
        data = {
            "counts": comparison.counts,
            "totalGrowth": comparison.total_growth,
            "cracks": [
                asdict(change) | self._describe_view(verdict)
                for change, verdict in zip(comparison.changes, verdicts, strict=True)
            ],
        }
        config = {"language": self._language, "catalog": load_catalog(self._language)}
        template = create_environment(self._language).get_template("changes.html")
        html = template.render(
            language=self._language,
            structure=after.structure
            or before.structure
            or translate("Unnamed structure", self._language),
            before=before,
            after=after,
            comparison=comparison,
            notes=notes,
            table_name=table_name,
            config_json=Markup(encode_json(config)),
            data_json=Markup(encode_json(data)),
        )
        return html.encode()

    def _describe_view(self, verdict: Verdict) -> JsonObject:
        """Returns a crack's photo, its centerline by state, and the aligned other photo."""
        member = verdict.group.members[0]
        flags, (photo, _), rows = member
        is_own = np.zeros(len(photo.samples), bool)
        is_own[rows] = True
        # Where the states overlap, the later one is drawn on top.
        states = {
            "compared": is_own & ~flags.is_undecided & ~flags.is_absent,
            "uncompared": is_own & flags.is_undecided,
            "widened": is_own & flags.is_widened & bool(verdict.widening),
            "new" if verdict.survey == "after" else "absent": is_own & flags.is_absent,
        }
        is_changed = is_own & (
            flags.is_absent if flags.is_absent[rows].any() else states["widened"]
        )
        is_focus = is_changed if is_changed.any() else is_own
        focus_points = photo.samples.points[is_focus]
        return {
            "view": self._describe_photo(photo),
            "otherView": self._describe_other_view(member, is_focus),
            "focus": np.r_[focus_points.min(0), np.ptp(focus_points, axis=0)].round().tolist(),
            "paths": {
                state: format_svg_path(
                    simplify_polyline(photo.samples.points[run])
                    for run in photo.samples.list_runs(is_selected)
                )
                for state, is_selected in states.items()
                if is_selected.any()
            },
        }

    def _describe_other_view(self, member: Member, is_focus: np.ndarray) -> JsonObject | None:
        """Returns the photo that decided most of the samples in focus, and its homography."""
        collected = member.flags.collected
        indices = collected.overlap_indices[is_focus]
        if indices.max() < 0:
            return None
        index = int(np.bincount(indices[indices >= 0]).argmax())
        other, homography = collected.overlaps[index]
        other_to_own = np.linalg.inv(homography)
        is_aligned = is_focus & (collected.overlap_indices == index)
        is_aligned &= np.isfinite(collected.other_points[:, 0])
        if is_aligned.any():  # The local alignment corrects the homography around the focus.
            projected = project_points(other_to_own, collected.other_points[is_aligned])
            correction = np.eye(3)
            correction[:2, 2] = np.median(collected.photo.samples.points[is_aligned] - projected, 0)
            other_to_own = correction @ other_to_own
        # CSS hides what has a negative homogeneous coordinate.
        return self._describe_photo(other) | {
            "matrix": (other_to_own / other_to_own[2, 2]).tolist()
        }

    def _describe_photo(self, photo: SurveyPhoto) -> JsonObject:
        """Copies a photo beside the page, once, so that the directory can be sent on its own."""
        if photo not in self._photo_entries:
            path, image_name = self._survey_by_photo[photo].get_image_path(photo.name), None
            if path.is_file():
                data = path.read_bytes()
                name = f"{IMAGE_DIRECTORY}{hashlib.sha256(data).hexdigest()[:16]}.jpg"
                (image_name,) = self._writer.write_group(photo, {name: data})
            self._photo_entries[photo] = {
                "name": photo.name,
                "size": photo.size,
                "image": image_name,
            }
        return self._photo_entries[photo]
