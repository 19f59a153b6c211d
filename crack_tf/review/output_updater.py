"""The background thread that brings a survey's outputs up to date after edits."""

import logging
import threading

from crack_tf.review.session import ReviewSession

# The files that cover the whole survey are written once edits pause for this long.
DEBOUNCE_S = 2.0
RETRY_INTERVAL_S = 10.0

logger = logging.getLogger(__name__)


class OutputUpdater:
    """Writes each edited photo's files at once, and the shared files when edits pause.

    Attributes:
        error: Why the latest update failed; `None` if it succeeded.
    """

    def __init__(self, session: ReviewSession) -> None:
        self.error: str | None = None
        self._session = session
        self._has_work = threading.Event()
        self._has_work.set()  # The session starts without writing the shared files.
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="output-updater", daemon=True)
        self._thread.start()

    def notify(self) -> None:
        """Signals that the session has changed."""
        self._has_work.set()

    def stop(self) -> None:
        """Ends the thread, and writes whatever is still out of date."""
        self._is_stopping = True
        self._has_work.set()
        self._thread.join()
        self._session.write_shared_outputs()

    def _run(self) -> None:
        while not self._is_stopping:
            self._has_work.wait(RETRY_INTERVAL_S if self.error else None)
            self._has_work.clear()
            try:
                self._session.write_photo_outputs()
                if not (self._is_stopping or self._has_work.wait(DEBOUNCE_S)):
                    self._session.write_shared_outputs()
                    self.error = None
            except Exception as error:  # The decisions are saved, so editing can continue.
                logger.exception("The survey's outputs could not be updated.")
                self.error = str(error)
