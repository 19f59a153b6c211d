"""`crack-tf check-data`."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from PIL import Image

from crack_tf.data.box_samples import BoxSample
from crack_tf.data.checking import (
    GEOMETRY_PLURALS,
    DatasetCheck,
    Example,
    check_data,
    get_example_labels,
)
from crack_tf.filesystem import write_atomically
from crack_tf.plots.label_sheet import draw_label_sheet


def run(arguments: Namespace) -> int:
    """Prints the counts and faults of a dataset. Returns 1 if training would reject it."""
    check = check_data(
        arguments.data, arguments.crack_value, arguments.label_format, arguments.task
    )
    print(f"{arguments.data}: {check.kind}\n")
    if check.examples:
        print(f"{_format_table(check)}\n")
    print(f"Problems: {len(check.problems) or 'none'}", *check.problems, sep="\n  ")
    print(f"Warnings: {len(check.warnings) or 'none'}", *check.warnings, sep="\n  ")
    for task, is_accepted in check.tasks.items():
        print(f"Valid for a {task}: {'yes' if is_accepted else 'no'}")

    if check.examples and arguments.out:
        sheet_path = Path(arguments.out)
        sheet_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(sheet_path) as temporary_path:
            Image.fromarray(draw_label_sheet(check.splits)).save(temporary_path)
        print(f"Drew the labels in {sheet_path}.")
    elif check.examples:
        print("To see the labels on the images, add --out FILE.png.")
    return 1 if check.problems else 0


def _format_table(check: DatasetCheck) -> str:
    """Formats the counts, with one column per split."""
    splits = check.splits.values()
    rows: dict[str, list] = {"": list(check.splits), "images": list(map(len, splits))}
    if check.kind != "class directories":
        rows["background images"] = [
            sum(not get_example_labels(example) for example in examples) for examples in splits
        ]

    counts = [
        Counter(key for example in examples for key in _get_row_keys(example))
        for examples in splits
    ]
    keys = set().union(*counts)
    if isinstance(first_example := check.examples[0], BoxSample):
        unused_classes = first_example.labelled - {label for label, _ in keys}
        keys |= {(label, check.kind) for label in unused_classes}
    for label, unit in sorted(keys):
        rows[f"{label} {unit}"] = [split_counts[label, unit] for split_counts in counts]

    title_width = max(map(len, rows))
    column_width = max(6, *map(len, check.splits)) + 2
    return "\n".join(
        title.ljust(title_width) + "".join(f"{value:>{column_width}}" for value in values)
        for title, values in rows.items()
    )


def _get_row_keys(example: Example) -> list[tuple[str, str]]:
    """Returns the class and the unit of each label, such as `("crack", "polygons")`."""
    if isinstance(example, BoxSample):
        units = [GEOMETRY_PLURALS[geometry] for geometry in example.geometries]
        return list(zip(example.labels, units, strict=True))
    return [(label, "images") for label in get_example_labels(example)]
