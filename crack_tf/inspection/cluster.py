"""Runs a survey's per-photo work on a Ray cluster.

Each call is a stateless Ray task, which Ray retries if its worker dies. A worker process loads
the models once and writes images straight to the shared output directory; only the findings
return to the driver, which alone writes `results.jsonl`.
"""

import itertools
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unittest import mock
from uuid import uuid4

import cv2

from crack_tf.filesystem import normalize_path
from crack_tf.inspection.batch_runner import (
    MAX_PENDING_ITEMS,
    Executor,
    format_error,
    try_process_batch,
)
from crack_tf.inspection.output_directory import OutputDirectory
from crack_tf.inspection.photos import Photo
from crack_tf.inspection.results import Result
from crack_tf.inspection.settings import Settings
from crack_tf.inspection.survey_task import SurveyTask

LOCAL = "local"
MAX_RETRIES = 3
WORKER_MEMORY_BYTES = 1500 * 2**20
# Results return in order, so the queue must be long enough to outlast a slow photo.
PENDING_ITEMS_PER_CPU = 8
MAX_CHUNK_SIZE = 64
ITEMS_PER_CHUNK_INCREMENT = 256
RESOURCE_POLL_INTERVAL_S = 5
LOOPBACK_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@dataclass(frozen=True)
class WorkerConfig:
    """What a worker needs to create the driver's `SurveyTask`. Its paths are absolute."""

    settings: Settings
    output_directory: Path
    model_digest: str
    run_id: str


class ClusterExecutor(Executor[Result]):
    """Calls functions of a `SurveyTask` on the workers of the connected Ray cluster."""

    def __init__(self, task: SurveyTask, settings: Settings) -> None:
        import ray

        super().__init__(task)
        self._config = WorkerConfig(
            # Each job carries its own scale, so workers need no access to a scale table.
            settings.without_scale().with_absolute_paths(),
            normalize_path(task.output.root),
            _compute_model_digest(task),
            uuid4().hex,
        )
        # A request for more memory than any node has would never be scheduled.
        node_memory_bytes = max(node["Resources"].get("memory", 0) for node in ray.nodes())
        memory_bytes = int(min(WORKER_MEMORY_BYTES, node_memory_bytes))
        make_remote = ray.remote(num_cpus=1, memory=memory_bytes, max_retries=MAX_RETRIES)
        self._remote_call = make_remote(_call_on_worker)

    def map[Item, Value](
        self, function: Callable[[Any, Item], Value], items: Iterable[Item]
    ) -> Iterator[Value]:
        """Sends items in chunks, since a Ray task costs the driver about as much as hashing."""
        chunks = split_into_growing_chunks(items)
        for _, values in self._map_remotely(partial(_map_chunk, function), chunks):
            if isinstance(values, Exception):
                raise OSError(f"A worker of the cluster died repeatedly: {values}") from values
            yield from values

    def process_batches(self, batches: Iterable[Sequence[Photo]]) -> Iterator[list[Result]]:
        """Fails a photo that kills its worker on every attempt, as by exhausting memory."""
        for batch, results in self._map_remotely(try_process_batch, batches):
            if isinstance(results, Exception):
                error = RuntimeError(f"its worker died {1 + MAX_RETRIES} times")
                results = [
                    self.task.create_failure(photo, format_error(photo, error)) for photo in batch
                ]
            yield results

    def _map_remotely(self, function: Callable, items: Iterable) -> Iterator[tuple[Any, Any]]:
        """Yields each item, in order, with its value or with Ray's error for a dead worker."""
        import ray

        pending: deque[tuple[Any, ray.ObjectRef]] = deque()

        def take_oldest() -> tuple[Any, Any]:
            item, reference = pending.popleft()
            try:
                return item, ray.get(reference)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except (
                ray.exceptions.WorkerCrashedError,
                ray.exceptions.OutOfMemoryError,
                ray.exceptions.NodeDiedError,
            ) as error:
                return item, error
            except ray.exceptions.RayError as error:
                raise ConnectionError(f"The Ray cluster failed: {error}") from error

        max_pending, next_poll_time = 0, 0.0
        try:
            for item in items:
                if time.monotonic() >= next_poll_time:  # Nodes may join or leave.
                    cpu_count = int(ray.cluster_resources().get("CPU", 0))
                    max_pending = max(MAX_PENDING_ITEMS, PENDING_ITEMS_PER_CPU * cpu_count)
                    next_poll_time = time.monotonic() + RESOURCE_POLL_INTERVAL_S
                pending.append((item, self._remote_call.remote(self._config, function, item)))
                while len(pending) >= max_pending:
                    yield take_oldest()
            while pending:
                yield take_oldest()
        finally:
            for _, reference in pending if ray.is_initialized() else ():
                ray.cancel(reference)


def split_into_growing_chunks[Item](items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yields single items at first, so that a few slow ones, such as videos, use all workers."""
    iterator, item_count = iter(items), 0
    while True:
        size = min(1 + item_count // ITEMS_PER_CHUNK_INCREMENT, MAX_CHUNK_SIZE)
        if not (chunk := list(itertools.islice(iterator, size))):
            return
        item_count += len(chunk)
        yield chunk


def validate_cluster_settings(settings: Settings) -> None:
    """Raises unless Ray is installed and every model can be loaded by a worker."""
    for name, value in settings.given.items():
        if hasattr(value, "get_weights"):
            raise ValueError(
                f"With `cluster`, `{name}` must be a name or a file on shared storage, got a model "
                "in memory. Save it with `model.save`."
            )
    try:
        import ray  # noqa: F401
    except ImportError:
        raise ImportError('`cluster` needs Ray: pip install "crack_tf[cluster]"') from None


@contextmanager
def open_cluster(address: str, task: SurveyTask, settings: Settings) -> Iterator[ClusterExecutor]:
    """Connects to the Ray cluster at `address`, or starts one on this machine for `"local"`.

    A connection that the caller made with `ray.init` is used instead, and is left open.
    """
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            options: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}
            if address == LOCAL:
                stack.enter_context(restrict_to_loopback())
                options["include_dashboard"] = False
            stack.callback(ray.shutdown)
            ray.init(address, **options)
        yield ClusterExecutor(task, settings)
        task.output.merge_manifests()


@contextmanager
def restrict_to_loopback() -> Iterator[None]:
    """Makes the Ray nodes that are started in the block use no address but the loopback one.

    Ray has no option that disables its API server, which queries the metadata services of cloud
    providers even with the dashboard and usage statistics off. Tasks do not need it.
    """
    with (
        mock.patch.dict(os.environ, LOOPBACK_ENVIRONMENT),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _map_chunk(function: Callable, task: SurveyTask, chunk: list) -> list:
    return [function(task, item) for item in chunk]


def _call_on_worker(config: WorkerConfig, function: Callable, item: Any) -> Any:
    return function(_create_worker_task(config), item)


@lru_cache(maxsize=1)
def _create_worker_task(config: WorkerConfig) -> SurveyTask:
    cv2.setNumThreads(1)  # Ray runs one worker per CPU.
    output = OutputDirectory(config.output_directory, writer_id=uuid4().hex)
    if not output.exists():
        raise ValueError(
            f"`out` must be on storage that all nodes share, but a worker cannot see {output.root}."
        )
    task = SurveyTask(config.settings.create_inspector(), output)
    if _compute_model_digest(task) != config.model_digest:
        raise ValueError(
            "A worker has other models or another version of crack_tf than the driver."
        )
    return task


def _compute_model_digest(task: SurveyTask) -> str:
    return task.inspector.compute_settings_digest({}, None)
