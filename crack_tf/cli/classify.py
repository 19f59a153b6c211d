"""`crack-tf classify`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import cast

from crack_tf import Classification, classify
from crack_tf.inspection.classification import FAILED, get_heat_map_directory
from crack_tf.inspection.display import format_counts


def run(arguments: Namespace) -> int:
    results = classify(
        arguments.paths,
        arguments.out,
        model=arguments.model,
        maps=arguments.maps,
        progress=sys.stderr.isatty(),
        stream=True,
    )
    label_counts = Counter[str]()
    for result in cast(Iterator[Classification], results):
        label_counts[result.label] += 1
        if result.error:
            print(f"FAILED: {result.error}", file=sys.stderr)
    print(format_counts(label_counts))
    print(f"Table: {arguments.out}")
    map_directory = get_heat_map_directory(arguments.out)
    if map_directory.is_dir() and arguments.maps != "none":
        print(f"Heat maps: {map_directory}")
    return 1 if label_counts[FAILED] else 0
