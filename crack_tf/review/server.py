"""Runs the editor on a loopback port."""

from __future__ import annotations

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import waitress
from flask import Flask

from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.report.build import ReportBuilder
from crack_tf.report.settings import ReportOptions
from crack_tf.review.app import LOOPBACK_HOSTS, MAX_REQUEST_BYTES, create_app
from crack_tf.review.output_updater import OutputUpdater
from crack_tf.review.session import ReviewSession

HOST = LOOPBACK_HOSTS[0]
MAX_PORT = 65535
THREAD_COUNT = 8


@dataclass(frozen=True)
class ReviewServer:
    """A running editor.

    Attributes:
        url: The address of the page, which includes the session's token.
        session: The survey that is being edited.
    """

    url: str
    session: ReviewSession


@contextmanager
def open_review_server(
    directory: str | Path, port: int = 0, **options: Unpack[ReportOptions]
) -> Iterator[ReviewServer]:
    """Serves a survey's editor in the background. On exit, all outputs are up to date.

    The survey is locked meanwhile, so that no other command changes it.

    Args:
        directory: The output directory of `crack-tf inspect`.
        port: The loopback port; by default any free one.
        **options: Those of `crack_tf.report.build_report`, except `decisions`.

    Raises:
        ValueError: If the directory has no results or is in use, or `port` is not available.

    Example:
        >>> with open_review_server("survey") as server:
        ...     input(f"Open {server.url}, and press Enter when done.")
    """
    if not 0 <= port <= MAX_PORT:
        raise ValueError(f"Expected `port` to be from 0 to {MAX_PORT}, received {port}.")
    output_directory = OutputDirectory(directory)
    if next(output_directory.read_results(), None) is None:
        raise ValueError(f"{directory} holds no results. Give the --out directory of `inspect`.")

    with ExitStack() as stack:
        stack.enter_context(output_directory.acquire_lock())
        session = ReviewSession(output_directory, ReportBuilder(output_directory, **options))
        updater = OutputUpdater(session)
        stack.callback(updater.stop)
        token = secrets.token_urlsafe(24)
        bound_port = stack.enter_context(_serve_app(create_app(session, updater, token), port))
        yield ReviewServer(f"http://{HOST}:{bound_port}/{token}/", session)


@contextmanager
def _serve_app(app: Flask, port: int) -> Iterator[int]:
    """Runs a Waitress server in a thread, and yields its port."""
    # A gallery requests more images at once than there are threads, which is no cause for warning.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    sockets: dict[int, Any] = {}
    try:
        server = waitress.create_server(
            app,
            map=sockets,
            host=HOST,
            port=port,
            threads=THREAD_COUNT,
            max_request_body_size=2 * MAX_REQUEST_BYTES,
        )
    except OSError as error:
        raise ValueError(f"Port {port} is not available: {error.strerror}.") from None
    thread = threading.Thread(target=server.run, name="review-server", daemon=True)
    thread.start()
    try:
        yield int(server.effective_port)
    finally:
        # Requests in progress finish first. The event loop ends when its last socket is closed.
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: waitress.wasyncore.close_all(sockets))
        thread.join()
