"""The summary that `build_report` returns and the commands print."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from crack_tf.inspection.display import describe_scope, format_counts
from crack_tf.report.totals import Totals
from crack_tf.report.width_bands import get_band_names


@dataclass
class Summary(Totals):
    """The `Totals` of a report, with its files and notes.

    Attributes:
        files: The outputs, relative to the survey's directory, the page first. One that ends in
            `/` is a directory.
        notes: Sentences for the user.
    """

    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_elements(cls, elements: Iterable[Totals]) -> Self:
        """Sums the totals of elements."""
        summary = cls()
        for element in elements:
            summary.add_totals(element)
        return summary

    def describe(self, directory: str | Path) -> str:
        """Formats the summary of the survey in `directory` as a few lines of text."""
        limit_counts = {"over the limit": self.over_limit, "uncertain": self.uncertain}
        limit_text = format_counts({name: count for name, count in limit_counts.items() if count})
        lines = [
            f"Photos: {self.photos.total()} ({format_counts(self.photos)})",
            f"Cracks: {self.cracks}" + (f" ({limit_text})" if limit_text else ""),
        ]
        if self.surfaces:
            lines.insert(
                1, f"Surfaces: {self.surfaces}, from {self.merged_photos} overlapping photos"
            )
        if "mm" in self.band_lengths:
            bands = zip(get_band_names("mm"), self.band_lengths["mm"], strict=True)
            band_text = ", ".join(f"{name}: {mm / 1000:.2f} m" for name, mm in bands if mm)
            lines.append(f"Crack length: {self.lengths['mm'] / 1000:.2f} m ({band_text})")
        if self.defects:
            lines.append(f"Other defects: {self.defects.total()} ({format_counts(self.defects)})")

        partly_assessed = self.unassessed - self.photos["failed"]
        counts = {
            "Photos with another defect and no crack": self.defects_only,
            "Photos that could not be assessed, in whole or in part": partly_assessed,
            "Photos too coarse to show a crack at the limit": self.too_coarse,
            "Results whose photo is missing, kept until --prune": self.source_missing,
            "Findings that the inspector added or changed": self.edited,
            "Cracks that adjoin a rejected one, and still count through another photo": (
                self.partly_rejected
            ),
        }
        lines += [f"{description}: {count}" for description, count in counts.items() if count]
        lines += self._describe_scope()
        return "\n".join([*lines, *self.notes, f"Report: {Path(directory, self.files[0])}"])

    def _describe_scope(self) -> list[str]:
        if not self.looked_for:
            return []
        lines = [describe_scope(list(self.looked_for))]
        searched_count = max(self.looked_for.values())
        unsearched_counts = {
            name: searched_count - count
            for name, count in self.looked_for.items()
            if count < searched_count
        }
        if unsearched_counts:
            lines.append(f"Photos that were not searched for {format_counts(unsearched_counts)}.")
        return lines
