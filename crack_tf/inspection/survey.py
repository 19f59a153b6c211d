"""Inspects photos into an output directory. A run can be killed, resumed and repeated."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crack_tf.filesystem import (
    escape_control_characters,
    escape_path,
    normalize_path,
)
from crack_tf.inspection.batch_runner import Executor, run_batch
from crack_tf.inspection.cluster import open_cluster, validate_cluster_settings
from crack_tf.inspection.discovery import list_photos
from crack_tf.inspection.display import format_counts
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.output_images import remove_images
from crack_tf.inspection.planning import Plan, Planner
from crack_tf.inspection.results import Result
from crack_tf.inspection.results_file import Line, encode_record
from crack_tf.inspection.resume import is_under
from crack_tf.inspection.settings import Settings, save_settings
from crack_tf.inspection.stitching import invalidate_layout, remove_layout, stitch_survey
from crack_tf.inspection.survey_task import SurveyTask

INTERRUPTED_MESSAGE = "the run was interrupted before this photo. Repeat its command"


@dataclass
class SurveyRun:
    """The outcome of a run.

    Attributes:
        names: The names of its photos in the survey.
        failures: The failed result of each photo that could not be inspected, by name.
        notes: Sentences for the summary.
    """

    names: set[str] = field(default_factory=set)
    failures: dict[str, Result] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def read_results(self, output: OutputDirectory) -> Iterator[Result]:
        """Yields the result of each of the run's photos, sorted by name."""
        for line in output.read_lines():
            if line.name in self.names:
                yield self.failures.get(line.name) or line.to_result(output.root)


def run_survey(
    paths: Sequence[str | Path],
    output_directory: str | Path,
    settings: Settings,
    *,
    stitch: bool = True,
    prune: bool = False,
    reset_settings: bool = False,
    cluster: str | None = None,
    progress: bool = True,
) -> SurveyRun:
    """Brings the results in `output_directory` up to date with the photos in `paths`.

    Results of other photos are kept, so a survey can be inspected one directory at a time. The
    arguments are those of `crack_tf.inspect`.
    """
    output = OutputDirectory(output_directory)
    listing = list_photos(paths, output.root)
    planner = Planner(output, settings, reset_settings)
    planner.inspector.scales.validate(listing.photos, require_match=settings.has_scale)
    output.list_names()  # Refuses a foreign results.jsonl before anything is written beside it.

    task = SurveyTask(planner.inspector, output)
    executor_context: AbstractContextManager[Executor[Result]] = nullcontext(Executor(task))
    if cluster:
        validate_cluster_settings(planner.settings)
        executor_context = open_cluster(cluster, task, planner.settings)
    with output.acquire_lock():
        with executor_context as executor:
            plan = planner.create_plan(executor, listing, prune, progress)
            for note in plan.setting_notes if progress else ():
                print(escape_control_characters(note), flush=True)
            invalidate_layout(output, {job.name for job, _ in plan.jobs} - plan.up_to_date)
            run = execute_plan(output, plan, executor, progress)
        if stitch:
            run.notes += stitch_survey(output, progress)
        else:
            remove_layout(output)

    if listing.skipped:
        suffixes = Counter(escape_path(path.suffix.lower()) or "none" for path in listing.skipped)
        counts = format_counts(dict(suffixes.most_common(10)))
        run.notes.append(f"Skipped files: {len(listing.skipped)} ({counts}).")
    return run


def _read_saved_lines(output: OutputDirectory, outdated_names: set[str]) -> Iterator[Line]:
    """Yields one line for each photo: for those in `outdated_names`, the outdated one."""
    yield from (line for line in output.read_lines() if line.name not in outdated_names)
    yield from (line for line in output.read_outdated_lines() if line.name in outdated_names)


def _update_line(line: Line, **values: Any) -> bytes:
    record = line.to_record()
    if "path" not in values and Path(record["path"]).is_absolute():
        values["path"] = record["source"]
    if all(record.get(name) == value for name, value in values.items()):
        return line.data
    return encode_record(record | values)


def _start_run(output: OutputDirectory, plan: Plan) -> None:
    """Sets aside every result that the run replaces, so that a kill cannot mix the two."""
    jobs_by_earlier_name = {
        match.earlier.name: (job, match.earlier) for job, match in plan.jobs if match.earlier
    }

    def generate_lines() -> Iterator[tuple[str, bytes]]:
        unrelated_outdated_names = set()
        for line in _read_saved_lines(output, plan.outdated_names):
            if line.name in jobs_by_earlier_name:
                job, earlier = jobs_by_earlier_name[line.name]
                if not earlier.is_failed:
                    location = {"path": job.label, "name": job.name, "source": job.source}
                    data = _update_line(line, **location, source_missing=False, source_error=None)
                    yield "finished" if job.name in plan.up_to_date else "outdated", data
            elif line.name in plan.missing:
                yield "finished", _update_line(line, source_missing=True)
            elif line.name in plan.outdated_names:
                unrelated_outdated_names.add(line.name)
                yield "outdated", line.data
            else:
                yield "finished", _update_line(line)
        if unrelated_outdated_names:
            for line in output.read_lines():
                if line.name in unrelated_outdated_names:
                    yield "pending", line.data
        for job, _ in plan.jobs:
            if job.name not in plan.up_to_date:
                placeholder = job.create_result(f"{job.label}: {INTERRUPTED_MESSAGE}")
                yield "pending", encode_record(placeholder.to_record())

    output.replace_lines(generate_lines())
    save_settings(output, plan.settings)


def execute_plan(
    output: OutputDirectory, plan: Plan, executor: Executor[Result], progress: bool
) -> SurveyRun:
    """Inspects the photos that are not up to date, and saves each result as it arrives."""
    _start_run(output, plan)
    pending = [(job, match) for job, match in plan.jobs if job.name not in plan.up_to_date]
    run = SurveyRun(names=set(plan.up_to_date))
    kept_errors: dict[str, str] = {}  # By the name of the good result that is kept.
    abandoned_names = set()
    results = run_batch(executor, [job for job, _ in pending], progress and bool(pending))
    for result, (job, match) in zip(results, pending, strict=True):
        name, earlier = job.name, match.earlier
        if result.error and earlier and not earlier.is_failed:
            kept_errors[name] = result.error
        elif result.error and match.displaced and not match.displaced.is_failed:
            abandoned_names.add(name)
            name = match.displaced.name
            kept_errors[name] = result.error
        else:
            output.append(result)
            if earlier:
                current_files = result.files.values()
                stale_files = {k: f for k, f in earlier.files.items() if f not in current_files}
                remove_images(output, earlier.name, stale_files)
        run.names.add(name)
        if result.error:
            run.failures[name] = result

    # A photo that could not be read, or that lies in such a directory, is not known to be gone.
    failed_paths = {normalize_path(job.path) for job, _ in pending if job.name in run.failures}
    pruned = {
        name: entry
        for name, entry in (plan.prunable or {}).items()
        if name not in kept_errors and not is_under(entry, failed_paths)
    }
    unsearched_count = 0 if plan.prunable is None else len(plan.missing) - len(plan.prunable)
    _finish_run(output, run, kept_errors, abandoned_names | pruned.keys())
    for entry in pruned.values():
        remove_images(output, entry.name, entry.files)

    counts = {
        "Photos that were up to date already: {}.": len(plan.up_to_date),
        "Unreadable photos whose earlier results are kept: {}.": len(kept_errors),
        "Results deleted because their photo is gone or replaced: {}.": len(pruned),
        "Results not pruned because their directory was not searched: {}.": unsearched_count,
    }
    run.notes += [template.format(count) for template, count in counts.items() if count]
    return run


def _finish_run(
    output: OutputDirectory, run: SurveyRun, kept_errors: dict[str, str], dropped_names: set[str]
) -> None:
    """Compacts the results, and restores the earlier result of each unreadable photo."""

    def generate_lines() -> Iterator[tuple[str, bytes]]:
        # Both iterators are sorted by name, so this is a merge join.
        outdated_lines = output.read_outdated_lines()
        outdated = next(outdated_lines, None)
        for line in output.read_lines():
            earlier = None
            while outdated and outdated.name <= line.name:
                earlier = outdated if outdated.name == line.name else None
                outdated = next(outdated_lines, None)
            if line.name in kept_errors:
                error = kept_errors[line.name]
                yield (
                    "finished",
                    _update_line(earlier or line, source_missing=True, source_error=error),
                )
            elif line.name not in dropped_names:
                yield "finished", line.data
                if earlier and line.name not in run.names:
                    yield "outdated", earlier.data

    output.replace_lines(generate_lines())
