"""The records of the previous build, so that the next one skips the surfaces that are unchanged."""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

import crack_tf
from crack_tf.filesystem import write_atomically
from crack_tf.inspection.output_directory import SURFACES_FILENAME, OutputDirectory

CACHE_FILENAME = "report_cache.bin"
# Precedes each entry: its key, the sizes of its two parts, and their CRC-32.
ENTRY_HEADER = struct.Struct("<32sQQI")


class CacheEntry(NamedTuple):
    """What a build produced for one surface.

    Attributes:
        key: `compute_key` of everything that the rest depends on.
        record: The output of `encode_value`.
        surface_line: Its line of `surfaces.jsonl`; empty for a failed photo.
    """

    key: bytes
    record: bytes
    surface_line: bytes


class RecordCache:
    """Reads the entries of the previous cache file, and writes those of the next."""

    def __init__(
        self, previous_file: BinaryIO | None, cache_file: BinaryIO, surfaces_file: BinaryIO
    ) -> None:
        self._previous_file = previous_file
        self._cache_file, self._surfaces_file = cache_file, surfaces_file
        self._offsets = dict(_scan_entries(previous_file)) if previous_file else {}

    def read_entry(self, key: bytes) -> CacheEntry | None:
        """Returns the previous entry with `key`; `None` if there is none or it is damaged."""
        file = self._previous_file
        if file is None or key not in self._offsets:
            return None
        file.seek(self._offsets[key])
        _, record_size, line_size, checksum = ENTRY_HEADER.unpack(file.read(ENTRY_HEADER.size))
        entry = CacheEntry(key, file.read(record_size), file.read(line_size))
        return entry if _compute_checksum(entry) == checksum else None

    def write_entry(self, entry: CacheEntry) -> None:
        sizes = len(entry.record), len(entry.surface_line)
        header = ENTRY_HEADER.pack(entry.key, *sizes, _compute_checksum(entry))
        self._cache_file.writelines([header, entry.record, entry.surface_line])
        self._surfaces_file.write(entry.surface_line)


@contextmanager
def rewrite_cache(output_directory: OutputDirectory) -> Iterator[RecordCache]:
    """Replaces the cache and `surfaces.jsonl` with the entries that the block writes."""
    cache_path = output_directory.state_directory / CACHE_FILENAME
    with ExitStack() as stack:
        cache_file, surfaces_file = (
            stack.enter_context(stack.enter_context(write_atomically(path)).open("wb"))
            for path in (cache_path, output_directory.root / SURFACES_FILENAME)
        )
        # Opened last, and so closed first, since Windows cannot replace an open file.
        previous_file = stack.enter_context(cache_path.open("rb")) if cache_path.exists() else None
        yield RecordCache(previous_file, cache_file, surfaces_file)


def _scan_entries(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yields the key and the offset of each entry, up to one that is truncated."""
    file_size, offset = file.seek(0, os.SEEK_END), 0
    while offset + ENTRY_HEADER.size <= file_size:
        file.seek(offset)
        key, record_size, line_size, _ = ENTRY_HEADER.unpack(file.read(ENTRY_HEADER.size))
        next_offset = offset + ENTRY_HEADER.size + record_size + line_size
        if next_offset <= file_size:
            yield key, offset
        offset = next_offset


def _compute_checksum(entry: CacheEntry) -> int:
    return zlib.crc32(entry.surface_line, zlib.crc32(entry.record))


def compute_key(*inputs: object) -> bytes:
    """Returns a digest of `inputs` and of the code that turns them into outputs."""
    return hashlib.sha256(_compute_code_digest() + encode_value(inputs)).digest()


@cache
def _compute_code_digest() -> bytes:
    digest = hashlib.sha256(crack_tf.__version__.encode())
    for package in ("report", "inspection", "mapping", "measurement"):
        for path in sorted(Path(__file__).parents[1].glob(f"{package}/*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


def encode_value(value: object) -> bytes:
    """Encodes dataclasses as MessagePack. Their arrays must be `(n, 2)` points."""
    return msgspec.msgpack.encode(value, enc_hook=_encode_numpy_value)


def decode_value[T](data: bytes, value_type: type[T]) -> T:
    """Inverts `encode_value`. Raises `ValueError` unless the result has the annotated types."""
    return msgspec.msgpack.decode(data, type=value_type, dec_hook=_decode_points)


def _encode_numpy_value(value: Any) -> object:
    return value.astype("<f8").tobytes() if isinstance(value, np.ndarray) else value.item()


def _decode_points(_: type, data: bytes) -> np.ndarray:
    return np.frombuffer(data, "<f8").reshape(-1, 2)
