"""Training curves."""

import csv
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from crack_tf.plots.figures import create_figure

NON_METRIC_COLUMNS = ("epoch", "minutes", "steps", "learning_rate")
# "NA" is what `keras.callbacks.CSVLogger` writes for an epoch without validation.
MISSING_VALUES = ("", "NA")


def plot_history(history: keras.callbacks.History | dict[str, list[float]] | str | Path) -> Figure:
    """Plots each metric by epoch, together with its validation curve.

    Args:
        history: The result of `model.fit`, its `.history`, or the path of a run's `history.csv`.
            Epochs without a value are left out of a curve.

    Returns:
        A figure with one panel per metric.

    Example:
        >>> plot_history(model.fit(train, validation_data=val, epochs=5))
    """
    if isinstance(history, str | Path):
        history = _read_history(Path(history))
    curves = history if isinstance(history, dict) else history.history
    panels = _group_by_metric(list(curves))
    if not panels:
        raise ValueError(f"`history` must contain a metric, got the keys {list(curves)}.")

    figure, axes = create_figure(1, len(panels), (4.5, 3.5))
    for axis, (metric, names) in zip(axes.flat, panels.items(), strict=True):
        for name in names:
            values = np.array(curves[name], float)
            epochs = np.array(curves.get("epoch", range(1, len(values) + 1)))
            is_present = ~np.isnan(values)
            style = ".-" if name in (metric, f"val_{metric}") else ":"
            axis.plot(epochs[is_present], values[is_present], style, label=_escape_mathtext(name))
        axis.set(title=_escape_mathtext(metric), xlabel="epoch")
        axis.xaxis.set_major_locator(MaxNLocator(integer=True))
        axis.legend(fontsize="small")
    return figure


def _read_history(path: Path) -> dict[str, list[float]]:
    """Returns the columns of a CSV file, with NaN for each missing value."""
    reader = csv.DictReader(path.read_text("utf-8-sig").splitlines(), restval="")
    columns: dict[str, list[float]] = {name: [] for name in reader.fieldnames or () if name}
    for row in reader:
        for name, values in columns.items():
            cell = row[name].strip()
            try:
                values.append(np.nan if cell in MISSING_VALUES else float(cell))
            except ValueError:
                raise ValueError(
                    f"{path}, line {reader.line_num}: expected comma-separated numbers, "
                    f"got {cell[:40]!r} in the column {name[:40]!r}."
                ) from None
    return columns


def _group_by_metric(names: list[str]) -> dict[str, list[str]]:
    """Groups names by suffix: `val_f1` and `bridges_f1` share the panel of `f1`."""
    panels: dict[str, list[str]] = {}
    for name in sorted(names, key=len):
        if name not in NON_METRIC_COLUMNS:
            metric = next((metric for metric in panels if name.endswith(f"_{metric}")), name)
            panels.setdefault(metric, []).append(name)
    return panels


def _escape_mathtext(name: str) -> str:
    """Keeps Matplotlib from parsing a dataset or class name with `$` as a formula."""
    return name.replace("$", r"\$")
