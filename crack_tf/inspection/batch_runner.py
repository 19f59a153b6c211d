"""The batch runner behind `inspect`, `classify` and `detect`.

It overlaps file I/O with inference, and isolates errors: an exception fails one photo, never the
whole batch.
"""

import errno
import itertools
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from crack_tf.filesystem import escape_control_characters, escape_path
from crack_tf.image.io import PhotoError
from crack_tf.inspection.photos import DecodedPhoto, Photo, count_pixels

# A second thread uses the cores while the first reads or writes. A third only adds memory.
THREAD_COUNT = 2
MAX_PENDING_ITEMS = 16
LARGE_IMAGE_MIN_PIXELS = 60_000_000

_large_image_lock = threading.Lock()


class PhotoTask[Output](ABC):
    """The per-photo work of `inspect`, `classify` or `detect`."""

    @abstractmethod
    def process_image(self, decoded: DecodedPhoto) -> Output:
        """Returns the output for an image in memory."""

    @abstractmethod
    def process_batch(self, photos: Sequence[Any]) -> list[Output]:
        """Returns an output for each `Photo` in one of the batches from `split_into_batches`."""

    @abstractmethod
    def create_failure(self, photo: Any, error: str) -> Output:
        """Returns the output for a `Photo` whose processing raised an exception."""

    def split_into_batches(self, photos: Sequence[Photo]) -> list[Sequence[Photo]]:
        """Groups photos, in order, for `process_batch`. The default batch size is 1."""
        return [[photo] for photo in photos]


class Executor[Output]:
    """Calls functions of a task on a thread pool. `ClusterExecutor` calls them on Ray."""

    def __init__(self, task: PhotoTask[Output]) -> None:
        self.task = task

    def map[Item, Value](
        self, function: Callable[[Any, Item], Value], items: Iterable[Item]
    ) -> Iterator[Value]:
        """Yields `function(task, item)` for each item, in order."""
        return map_concurrently(partial(function, self.task), items)

    def process_batches(self, batches: Iterable[Sequence[Photo]]) -> Iterator[list[Output]]:
        return self.map(try_process_batch, batches)


def run_batch[Output](
    executor: Executor[Output], photos: Sequence[Photo], progress: bool
) -> Iterator[Output]:
    """Yields the output of the executor's task for each photo, in order.

    Raises:
        OSError: If the disk is full, since every later photo would fail too.
    """
    batches = executor.task.split_into_batches(photos)
    outputs = itertools.chain.from_iterable(executor.process_batches(batches))
    yield from tqdm(outputs, total=len(photos), unit="photo", disable=not progress)


def try_process_batch[Output](task: PhotoTask[Output], photos: Sequence[Photo]) -> list[Output]:
    """Processes a batch. After an exception, retries each photo alone to find those that fail."""
    try:
        with limit_large_images(photos[0]):
            return task.process_batch(photos)
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            raise
        if len(photos) == 1:
            return [task.create_failure(photos[0], format_error(photos[0], error))]
    return [output for photo in photos for output in try_process_batch(task, [photo])]


def format_error(photo: Photo, error: Exception) -> str:
    """Returns a printable message that names the photo and the cause of its failure."""
    message = str(error) if isinstance(error, PhotoError) else f"{photo.label}: {error!r}"
    return escape_control_characters(escape_path(message))


def limit_large_images(photo: Photo) -> AbstractContextManager:
    """Returns a context manager that lets only one very large image into memory at a time."""
    is_large = (count_pixels(photo) or 0) > LARGE_IMAGE_MIN_PIXELS
    return _large_image_lock if is_large else nullcontext()


def map_concurrently[Item, Value](
    function: Callable[[Item], Value], items: Iterable[Item], progress: bool = False
) -> Iterator[Value]:
    """Yields `function(item)` for each item, in order, computed on a thread pool."""
    pool = ThreadPoolExecutor(THREAD_COUNT)
    pending: deque[Future[Value]] = deque()
    try:
        # Idle BLAS threads busy-wait on the cores that inference needs.
        with threadpool_limits(1, "blas"):
            for item in tqdm(items, disable=not progress):
                pending.append(pool.submit(function, item))
                while pending and (pending[0].done() or len(pending) >= MAX_PENDING_ITEMS):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
