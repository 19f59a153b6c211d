"""Prepares the report's libraries and templates in the background, while photos are inspected."""

import importlib
import threading
from contextlib import suppress

from crack_tf.report import dxf, page, printing


def start_preloading(has_scale: bool) -> threading.Thread:
    """Starts a thread that does the part of `build_report` that depends on no result.

    Args:
        has_scale: Whether drawings are expected, which need a library that is slow to import.
    """

    def preload() -> None:
        with suppress(Exception):  # The build repeats a step that failed, and reports the error.
            importlib.import_module("xlsxwriter")
            page.load_template(page.TEMPLATE_PATH)
            printing.load_template(printing.PRINT_TEMPLATE_NAME)
            if has_scale:
                dxf.create_template()

    thread = threading.Thread(target=preload, name="report-preloading")
    thread.start()
    return thread
