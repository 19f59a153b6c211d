"""Message catalogs of the page, the workbook and the document.

As in gettext, the English message is its own key. The catalog of a language is the union of the
JSON files in the directory of that name.
"""

import json
from functools import cache
from pathlib import Path

LANGUAGES = ("en", "zh")


def validate_language(language: str) -> str:
    """Returns `language`, or raises a `ValueError` if it is not in `LANGUAGES`."""
    if language not in LANGUAGES:
        raise ValueError(f"Expected `language` to be one of {LANGUAGES}, received {language!r}.")
    return language


@cache
def load_catalog(language: str) -> dict[str, str]:
    """Returns the translations of a language by English message; empty for `"en"`."""
    catalog: dict[str, str] = {}
    directory = Path(__file__).with_name(validate_language(language))
    for path in sorted(directory.glob("*.json")):
        catalog |= json.loads(path.read_bytes())
    return catalog


def translate(message: str, language: str, /, **values: object) -> str:
    """Translates an English message and fills in its `{name}` placeholders.

    Args:
        message: The English text. It is used as it is if the catalog has no entry for it.
        language: One of `LANGUAGES`.
        **values: The values of the placeholders. Without any, braces are literal.

    Example:
        >>> translate("Cracks: {count}", "en", count=3)
        'Cracks: 3'
    """
    text = load_catalog(language).get(message, message)
    return text.format(**values) if values else text
