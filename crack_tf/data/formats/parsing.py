"""Parsers of text, JSON, YAML and XML label files, whose errors name the file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL.Image import DecompressionBombError

MAX_YAML_BYTES = 1_000_000

type Size = tuple[int, int]


@contextmanager
def locate_errors(location: object) -> Iterator[None]:
    """Converts whatever a malformed label raises into a `ValueError` that names `location`."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{location} has no {error}.") from None
    except UnicodeDecodeError:
        raise ValueError(f"{location} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise ValueError(f"{location} is nested too deeply to be a label file.") from None
    except (
        ArithmeticError,
        AttributeError,
        DecompressionBombError,
        LookupError,
        OSError,
        TypeError,
        ValueError,
        yaml.YAMLError,
    ) as error:
        raise ValueError(f"{location} cannot be read: {error}") from None


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a UTF-8 file, without surrounding whitespace."""
    with locate_errors(path):
        return [line.strip() for line in path.read_text("utf-8-sig").splitlines()]


def read_json(path: Path) -> Any:
    with locate_errors(path):
        return json.loads(path.read_bytes())


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns a YAML mapping in which every scalar is a string."""
    with locate_errors(path):
        if path.stat().st_size > MAX_YAML_BYTES:
            raise ValueError(f"it exceeds the limit of {MAX_YAML_BYTES:,} bytes")
        # `BaseLoader` builds no objects and expands no merge keys, so aliases stay references.
        content = yaml.load(path.read_text("utf-8-sig"), yaml.BaseLoader) or {}
        if not isinstance(content, dict):
            raise ValueError(f"expected a mapping, got a {type(content).__name__}")
        return content


def read_xml(path: Path, root_tag: str) -> ElementTree.Element:
    """Returns the root element, which must be `root_tag`."""
    with locate_errors(path):
        try:
            # Expat fetches no external entities, and limits the expansion of internal ones.
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise ValueError(f"{error}. If it has another encoding, save it as UTF-8.") from None
        if root.tag != root_tag:
            raise ValueError(f"expected the root element <{root_tag}>, got <{root.tag}>")
        return root


def parse_class_name(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError(f"class names must be strings, got a {type(value).__name__}")
    if value is None or not str(value).strip():
        raise ValueError("a class has no name")
    return str(value).strip()


def parse_points(coordinates: Any) -> np.ndarray:
    """Returns finite coordinates as a `(k, 2)` float array."""
    return np.asarray_chkfinite(np.array(coordinates, float)).reshape(-1, 2)


def parse_size(height: Any, width: Any) -> Size:
    """Returns `(height, width)`, with 0 for a missing value."""
    return int(float(height or 0)), int(float(width or 0))
