"""Selection of the classes that make up a binary crack mask."""

import re
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from crack_tf.class_names import CRACK, normalize_class_name
from crack_tf.data.formats.shapes import BACKGROUND_LABEL, RESERVED_LABELS, Shape

# A gray level, a palette index, a class id or an RGB color.
type MaskValue = int | tuple[int, ...]
# One of those, a class name, a list of either, or `"all"`.
type CrackValue = MaskValue | str | list[MaskValue | str]

CRACK_VALUE_HINT = (
    "Select the cracks with `crack_value` (--crack-value on the command line): one value or class "
    "name, several, or `all`."
)

CRACK_WORD = re.compile("crack|裂")
NEGATION = re.compile(r"\b(no[nt]?|un|without)\s*crack|crack\s*free|[无無非]裂")
# Words that make a subclass of crack. Others, as in "sealed crack" or "crack gauge", may not.
CRACK_QUALIFIER = re.compile(
    r"hairline|fine|thin|narrow|micro|macro|minor|small|medium|moderate|wide|thick|large|major"
    r"|severe|deep|longitudinal|transverse|horizontal|vertical|diagonal|oblique|shear|flexural"
    r"|shrinkage|structural|surface|concrete|wall|\d+|[横橫纵縱竖豎斜环環]向?|[细細宽寬微]"
)


class LabelClass(NamedTuple):
    """A class that occurs in a label: its id or mask value, if any, and its name or `""`."""

    value: MaskValue | None
    name: str

    def __str__(self) -> str:
        return repr(self.name) if self.name else str(self.value)


class CrackSelector:
    """Decides which classes are cracks, from `crack_value` or else from their names.

    Args:
        crack_value: The user's selection, or `None`.
        has_colors: Whether a tuple is an RGB color. Otherwise it lists class ids.

    Attributes:
        values: The selected values and names. Empty for the default and for `"all"`.
        selects_all: Whether every class but the background is a crack.
    """

    def __init__(self, crack_value: CrackValue | None = None, has_colors: bool = True) -> None:
        self.selects_all = crack_value in ("all", ["all"])
        self.values: list[MaskValue | str] = []
        if crack_value is None or self.selects_all:
            return
        for value in crack_value if isinstance(crack_value, list) else [crack_value]:
            items = value if isinstance(value, tuple) else (value,)
            is_color = len(items) == 3 and all(isinstance(item, Integral) for item in items)
            self.values += [value] if has_colors and is_color else items
        is_valid = all(isinstance(value, Integral | str | tuple) for value in self.values)
        if not (self.values and is_valid):
            raise ValueError(
                "`crack_value` must be an integer, an RGB tuple, a class name, a list of those, "
                f"or 'all', got {crack_value!r}."
            )

    @property
    def is_default(self) -> bool:
        return not (self.values or self.selects_all)

    def is_crack(self, name: str, values: Collection[MaskValue] = ()) -> bool:
        """Returns whether the class with this `name` (or `""`) and these `values` is selected."""
        if self.values:
            return any(is_class_match(selected, name, values) for selected in self.values)
        if self.selects_all:
            return not is_background_name(name)
        return not name or is_crack_name(name)


def is_class_match(selected: MaskValue | str, name: str, values: Collection[MaskValue]) -> bool:
    """Returns whether one item of `crack_value` refers to the class with `name` and `values`."""
    if values and not isinstance(selected, str):
        return selected in values
    return normalize_class_name(str(selected)).casefold() == normalize_class_name(name).casefold()


def is_background_name(name: str) -> bool:
    return name in RESERVED_LABELS or name.casefold() == "background"


def mentions_crack(name: str) -> bool:
    """Returns whether `name` contains "crack" without a negation, as in "non-crack"."""
    words = re.sub(r"[\W_]+", " ", normalize_class_name(name).casefold())
    return bool(CRACK_WORD.search(words) and not NEGATION.search(words))


def is_crack_name(name: str) -> bool:
    """Returns whether `name` is "crack" or a subclass such as "hairline crack".

    Raises:
        ValueError: If `name` mentions a crack but may be something else, as "sealed crack".
    """
    if not mentions_crack(name):
        return False
    unqualified_name = CRACK_QUALIFIER.sub("", name.casefold())
    if normalize_class_name(unqualified_name) != CRACK:
        raise ValueError(f"The class {name!r} may or may not be a crack. {CRACK_VALUE_HINT}")
    return True


def rasterize_crack_shapes(
    shapes: Sequence[Shape], size: tuple[int, int], selector: CrackSelector
) -> tuple[np.ndarray, dict[LabelClass, bool]]:
    """Returns the boolean mask of the selected shapes, and whether each class was selected."""
    mask = np.zeros(size, bool)
    classes = {}
    for shape in shapes:
        if shape.label == BACKGROUND_LABEL and shape.rasterizer:
            shape.rasterize(mask, False)  # A hole in an earlier shape.
        if shape.label in RESERVED_LABELS:
            continue
        is_crack = selector.is_crack(
            shape.label, [] if shape.class_id is None else [shape.class_id]
        )
        classes[LabelClass(shape.class_id, shape.label)] = is_crack
        if is_crack:
            shape.rasterize(mask)
    return mask, classes
