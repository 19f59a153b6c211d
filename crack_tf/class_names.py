"""The defect classes and their aliases, so that datasets with different spellings can be merged."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

CRACK = "crack"
NO_CRACK = "no_crack"
BACKGROUND = "background"

# CSDI-YOLO's seven classes, each with a regular expression for its aliases. The patterns are
# lowercase and have no separators. Chinese characters are listed as simplified, then traditional.
CLASS_ALIASES = {
    CRACK: "crack(s|ing)?|裂[缝縫纹紋]",
    "spalling": "spall(s|ing|ings)?|[剥剝]落",
    "exposed_rebar": "exposed(rebars?|reinforcement|bars?)|rebarexpos(ed|ure)|露筋|[钢鋼]筋外露",
    "seepage": "(water)?seepages?|[渗滲]水",
    "honeycomb": "honeycomb(s|ing)?|蜂[窝窩]",
    "pitting": "pitting|pittedsurface|麻[面麵]",
    "cavity": "cavity|cavities|[空孔]洞",
}
DEFECT_CLASS_NAMES = tuple(CLASS_ALIASES)
BINARY_CLASS_NAMES = (CRACK, NO_CRACK)


def normalize_class_name(name: str) -> str:
    """Returns the canonical name of a defect class, or the stripped `name` if it is no alias.

    Example:
        >>> normalize_class_name("露筋"), normalize_class_name(" Rust")
        ('exposed_rebar', 'Rust')
    """
    # NFKC converts the full-width letters that a Chinese input method may produce.
    lowercase_name = unicodedata.normalize("NFKC", name).casefold()
    compact_name = re.sub(r"[\s_.-]", "", lowercase_name)
    for canonical_name, pattern in CLASS_ALIASES.items():
        if re.fullmatch(pattern, compact_name):
            return canonical_name
    return unicodedata.normalize("NFC", name.strip())


def validate_class_names(class_names: Sequence[str]) -> list[str]:
    """Returns `class_names` as a list. Raises `ValueError` unless they are distinct strings."""
    names = [] if isinstance(class_names, str) else list(class_names)
    are_strings = all(isinstance(name, str) for name in names)
    if not names or not are_strings or len(set(names)) < len(names):
        raise ValueError(f"`class_names` must be a list of different names, got {class_names!r}.")
    return names


def get_missing_classes(class_names: Iterable[str]) -> list[str]:
    """Returns the `DEFECT_CLASS_NAMES` that have no alias in `class_names`."""
    present_names = set(map(normalize_class_name, class_names))
    return [name for name in DEFECT_CLASS_NAMES if name not in present_names]
