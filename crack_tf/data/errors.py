"""Error handling while a dataset is read: fail fast for training, or collect all for a check."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import process_cpu_count

MAX_READER_THREADS = 4


class ErrorCollector:
    """Raises the first error or, with `collect=True`, records every error and warning.

    Attributes:
        errors: The messages of the faults that stop training.
        warnings: The messages of the faults that training tolerates.
    """

    def __init__(self, collect: bool = False) -> None:
        self.collect = collect
        self.errors: list[str] = []
        self.warnings: list[str] = []

    def add_error(self, message: str) -> None:
        if not self.collect:
            raise ValueError(message)
        self.errors.append(message)

    def add_errors(self, items: Sequence[object], format_message: Callable[[object], str]) -> None:
        """Adds one error per item or, when failing fast, one that names the first few."""
        if items and not self.collect:
            items = [format_first_items(items)]
        for item in items:
            self.add_error(format_message(item))

    def add_warnings(self, summary: str, messages: Sequence[str]) -> None:
        """Records `messages` or, when failing fast, issues one warning with the first."""
        if self.collect:
            self.warnings += messages
        elif messages:
            warnings.warn(f"{summary}. The first: {messages[0]}", stacklevel=1)

    def read_concurrently[Item, Result](
        self, read: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        """Maps `read` over `items` in a thread pool, and returns the results that succeeded."""

        def try_read(item: Item) -> Result | Exception:
            try:
                return read(item)
            except (ValueError, OSError) as error:
                if not self.collect:
                    raise
                return ValueError(str(error))  # The traceback would keep the image in memory.

        with ThreadPoolExecutor(min(MAX_READER_THREADS, process_cpu_count() or 1)) as pool:
            results = list(pool.map(try_read, items))
        self.errors += [str(result) for result in results if isinstance(result, Exception)]
        return [result for result in results if not isinstance(result, Exception)]


FAIL_FAST = ErrorCollector()


def format_first_items(items: Sequence[object], max_count: int = 5) -> str:
    """Joins the first `max_count` items for a message, and counts the rest."""
    remainder = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(map(str, items[:max_count])) + remainder
