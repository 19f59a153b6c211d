"""`crack-tf inspect`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import cast

from crack_tf import Result, inspect
from crack_tf_launcher.report import get_report_options


def run(arguments: Namespace) -> int:
    results = inspect(
        arguments.paths,
        arguments.out,
        model=arguments.model,
        verifier=arguments.verifier,
        detector=arguments.detector,
        tile_px=arguments.tile_px,
        mm_per_px=arguments.mm_per_px,
        distance_m=arguments.distance_m,
        scale_csv=arguments.scale_csv,
        marker_mm=arguments.marker_mm,
        limit_mm=arguments.limit_mm,
        stitch=arguments.stitch,
        prune=arguments.prune,
        reset_settings=arguments.reset_settings,
        cluster=arguments.cluster,
        stream=True,
        **get_report_options(arguments),
    )
    return 1 if any(result.error for result in cast(Iterator[Result], results)) else 0
