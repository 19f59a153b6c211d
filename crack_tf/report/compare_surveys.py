"""`crack_tf.compare`: what changed between two surveys of one structure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from crack_tf.filesystem import escape_control_characters
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.mapping.comparison import Verdict, judge_groups, match_cracks
from crack_tf.mapping.crack_identity import Registry, assign_identifiers
from crack_tf.mapping.crack_samples import SurveyPhoto
from crack_tf.mapping.photo_pairs import find_overlaps
from crack_tf.mapping.survey_evidence import Overlap
from crack_tf.report.changes import Comparison, CrackChange, encode_changes, get_sort_key
from crack_tf.report.changes_page import ChangesPage
from crack_tf.report.compared_survey import ComparedSurvey
from crack_tf.report.locales import translate, validate_language
from crack_tf.report.output_writer import OutputWriter

PAGE_FILENAME = "changes.html"
TABLE_FILENAME = "changes.csv"
OUTPUT_PREFIX = "changes"  # Every file that a comparison writes starts with it.

# An English message and the values of its placeholders.
type Note = tuple[str, dict[str, object]]


def compare(
    before: str | Path,
    after: str | Path,
    out: str | Path | None = None,
    *,
    language: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Finds which cracks are new, longer or wider than in an earlier survey.

    Photos are paired by content, and the inspectors' decisions apply. A stretch is new only if an
    earlier photo shows its position well and without a crack.

    Args:
        before: The output directory of the earlier `inspect`.
        after: The output directory of the later one.
        out: The directory for `changes.csv` and `changes.html`. With it, the cracks' identifiers
            are also stored in both surveys, for the next comparison. Without, nothing is written.
        language: `"en"` or `"zh"`, for the page. By default, that of the later survey's report.
        progress: Whether to show a progress bar, and print a summary.

    Returns:
        One `CrackChange` per physical crack, and the photos that have no counterpart.

    Raises:
        ValueError: If a directory holds no survey, or one of its files is invalid.

    Example:
        >>> comparison = crack_tf.compare("survey_2025", "survey_2027", "changes")
        >>> [(c.id, c.growth_mm) for c in comparison.changes if c.change == "grown"]
        [('C-7KQ2MX', 41.5)]
    """
    surveys = ComparedSurvey(before), ComparedSurvey(after)
    language = validate_language(language or surveys[1].language)
    output_directory = None if out is None else OutputDirectory(Path(out).expanduser())
    with output_directory.acquire_lock() if output_directory else nullcontext():
        comparison, verdicts, registries, notes = _compare_surveys(surveys, progress)
        if output_directory:
            notes += _save_registries(surveys, registries)
            _write_outputs(output_directory, surveys, comparison, verdicts, notes, language)
    comparison.notes[:0] = [translate(message, "en", **values) for message, values in notes]
    if progress:
        print(escape_control_characters(comparison.describe()))
    return comparison


def _compare_surveys(
    surveys: tuple[ComparedSurvey, ComparedSurvey], progress: bool
) -> tuple[Comparison, list[Verdict], tuple[Registry, Registry], list[Note]]:
    before, after = surveys
    photos = before.photos + after.photos
    features = {}
    with tqdm(desc="Pairing", total=len(photos), unit="photo", disable=not progress) as bar:
        for survey in surveys:
            for photo, photo_features in survey.compute_features():
                if photo_features:
                    features[photo] = photo_features
                bar.update()
    missing_names = [photo.name for photo in photos if photo not in features]
    with threadpool_limits(1, "blas"):  # The matrices are too small to gain from threads.
        overlaps = find_overlaps(before.photos, after.photos, features)
        features.clear()
        with tqdm(desc="Comparing", total=len(photos), unit="photo", disable=not progress) as bar:
            groups = match_cracks(before.photos, after.photos, overlaps, bar.update)

    later_overlaps = _select_overlaps(before, after, overlaps)
    registries = assign_identifiers(*groups, (before.registry, after.registry), later_overlaps)
    verdicts = sorted(judge_groups(*groups), key=get_sort_key)
    unpaired_before, unpaired_after = (
        [photo.name for photo, others in selected.items() if not others]
        for selected in (later_overlaps, _select_overlaps(after, before, overlaps))
    )
    changes = [CrackChange.from_verdict(verdict) for verdict in verdicts]
    comparison = Comparison(changes, unpaired_before, unpaired_after)
    return comparison, verdicts, registries, _list_notes(surveys, comparison, missing_names)


def _select_overlaps(
    survey: ComparedSurvey,
    other_survey: ComparedSurvey,
    overlaps: Mapping[SurveyPhoto, Sequence[Overlap]],
) -> dict[SurveyPhoto, list[Overlap]]:
    """Returns, for each photo of `survey`, its overlaps with the photos of `other_survey`."""
    others = set(other_survey.photos)
    return {
        p: [overlap for overlap in overlaps[p] if overlap.photo in others] for p in survey.photos
    }


def _list_notes(
    surveys: tuple[ComparedSurvey, ComparedSurvey], comparison: Comparison, missing_names: list[str]
) -> list[Note]:
    before, after = surveys
    names_by_message = {
        "Later photos that match no earlier photo: {count}, the first {name}.": (
            comparison.unpaired_after
        ),
        "Earlier photos that match no later photo: {count}, the first {name}.": (
            comparison.unpaired_before
        ),
        "Photos that could not be inspected, and so are not compared: {count}, the first {name}.": (
            before.failed_names + after.failed_names
        ),
        "Photos whose image is missing from copies/: {count}, the first {name}.": missing_names,
    }
    notes: list[Note] = [
        (message, {"count": len(names), "name": repr(names[0][:200])})
        for message, names in names_by_message.items()
        if names
    ]
    if count := before.unmatched_decision_count + after.unmatched_decision_count:
        message = (
            "Inspector's decisions that no longer match a finding, and are not applied: {count}."
        )
        notes.append((message, {"count": count}))
    if before.dates and after.dates and after.dates[-1] < before.dates[0]:
        message = (
            "The later survey is dated {after} and the earlier one {before}. Are they swapped?"
        )
        notes.insert(0, (message, {"after": after.dates[-1], "before": before.dates[0]}))
    return notes


def _save_registries(
    surveys: Sequence[ComparedSurvey], registries: Sequence[Registry]
) -> list[Note]:
    """Stores the identifiers. A read-only survey, such as an archived one, gives a note."""
    notes: list[Note] = []
    for survey, registry in zip(surveys, registries, strict=True):
        try:
            survey.save_registry(registry)
        except OSError as error:
            message = "The identifiers were not stored in {name} ({reason}), so they may not last."
            notes.append((message, {"name": survey.name, "reason": error.strerror}))
    return notes


def _write_outputs(
    output_directory: OutputDirectory,
    surveys: tuple[ComparedSurvey, ComparedSurvey],
    comparison: Comparison,
    verdicts: Sequence[Verdict],
    notes: Sequence[Note],
    language: str,
) -> None:
    writer = OutputWriter(output_directory)
    (table_name,) = writer.write_group(
        "table", {TABLE_FILENAME: encode_changes(comparison.changes)}
    )
    page_notes = [translate(message, language, **values) for message, values in notes]
    page = ChangesPage(surveys, language, writer)
    html = page.render(comparison, verdicts, page_notes, table_name)
    (page_name,) = writer.write_group("page", {PAGE_FILENAME: html})
    writer.remove_stale_files([OUTPUT_PREFIX], kept_names=[])
    comparison.files = [output_directory.root / name for name in (page_name, table_name)]
    comparison.notes += writer.list_notes()
