"""`crack-tf detect`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import cast

from crack_tf import Detection, detect
from crack_tf.inspection.display import describe_scope, format_counts


def run(arguments: Namespace) -> int:
    results = detect(
        arguments.paths,
        arguments.out,
        model=arguments.model,
        tile_px=arguments.tile_px,
        progress=sys.stderr.isatty(),
        stream=True,
    )
    status_counts, label_counts = Counter[str](), Counter[str]()
    class_names: list[str] = []
    for result in cast(Iterator[Detection], results):
        status_counts[result.status] += 1
        label_counts.update(defect.label for defect in result.defects or ())
        class_names = result.looked_for or class_names
        if result.error:
            print(f"FAILED: {result.error}", file=sys.stderr)
    print(f"Photos: {status_counts.total()} ({format_counts(status_counts)})")
    label_details = f" ({format_counts(label_counts)})" if label_counts else ""
    print(f"Boxes: {label_counts.total()}{label_details}")
    if class_names:
        print(describe_scope(class_names))
    print(f"Table: {arguments.out}")
    return 1 if status_counts["failed"] else 0
