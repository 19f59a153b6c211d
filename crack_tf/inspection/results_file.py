"""Reads and writes lines of `results.jsonl`, in memory that does not depend on the crack count."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import msgspec

from crack_tf.inspection.results import FORMAT_VERSION, Record, Result

_JSON_STRING = rb'"(?:[^"\\]|\\.)*"'
_LINE_START = re.compile(
    rb'\{"format": ?%d, ?"path": ?%b, ?"name": ?(%b)' % (FORMAT_VERSION, _JSON_STRING, _JSON_STRING)
)
_RECORD_PREFIX = b'{"format":'


@dataclass(frozen=True)
class Line:
    """One line of a results file.

    Attributes:
        name: The photo's name.
        data: The JSON text, with its line feed.
        location: The file and line number, for error messages.
    """

    name: str
    data: bytes
    location: str

    def to_record(self) -> Record:
        with reject_malformed_record(self.location):
            record = msgspec.json.decode(self.data)
            if record["format"] <= FORMAT_VERSION:
                return record
        raise ValueError(
            f"{self.location} has format {record['format']}, which needs a newer crack_tf."
        )

    def to_result(self, directory: Path) -> Result:
        record = self.to_record()
        with reject_malformed_record(self.location):
            return Result.from_record(record, directory)


@contextmanager
def reject_malformed_record(location: str) -> Iterator[None]:
    """Converts the exceptions that a malformed record causes into one `ValueError`."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(
            f"{location} is not a crack_tf result. Choose another directory."
        ) from None


def encode_record(record: Record) -> bytes:
    # The hook converts NumPy scalars and arrays.
    return msgspec.json.encode(record, enc_hook=lambda value: value.tolist()) + b"\n"


def read_latest_lines(paths: Iterable[Path]) -> Iterator[Line]:
    """Yields the last line for each photo in the files that exist, sorted by name."""
    with ExitStack() as stack:
        index: dict[str, tuple[BinaryIO, int, int]] = {}
        for path in filter(Path.exists, paths):
            file: BinaryIO = stack.enter_context(path.open("rb"))
            offset = file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
            for number, data in enumerate(file, 1):
                if not data.isspace() and not _is_truncated(data):
                    index[_parse_name(data, f"{path}, line {number}")] = file, offset, number
                offset += len(data)
        for name, (file, offset, number) in sorted(index.items()):
            file.seek(offset)
            yield Line(name, file.readline().rstrip() + b"\n", f"{file.name}, line {number}")


def _is_truncated(data: bytes) -> bool:
    """Returns whether this is a last line whose writer was killed."""
    if data.endswith(b"\n") or not _RECORD_PREFIX.startswith(data[: len(_RECORD_PREFIX)]):
        return False
    try:
        msgspec.json.decode(data)
    except RecursionError:
        return False
    except ValueError:
        return True
    return False


def _parse_name(data: bytes, location: str) -> str:
    """Parses only the name if the line starts as `encode_record` writes it, which is faster."""
    with suppress(ValueError):
        if match := _LINE_START.match(data):
            return msgspec.json.decode(match[1])
    record = Line("", data, location).to_record()
    with reject_malformed_record(location):
        return "" + record["name"]  # Raises `TypeError` unless it is a string.
