"""Parses lengths as people type them: `12.5`, `12,5`, `12 cm`, `1/16"`."""

import re
import unicodedata
from fractions import Fraction

from crack_tf.review.errors import EditError

MAX_LENGTH_MM = 1_000_000
MAX_QUOTED_LENGTH = 40
MM_PER_UNIT = {
    unit: Fraction(millimeters)
    for millimeters, units in {
        "1": ("", "mm", "毫米"),
        "10": ("cm", "厘米", "公分"),
        "1000": ("m", "米"),
        "25.4": ("in", "inch", "inches", '"', "”", "′′", "英寸"),
        "304.8": ("ft", "foot", "feet", "'", "’", "′", "英尺"),
    }.items()
    for unit in units
}

_LENGTH = re.compile(r"(?P<number>[0-9.,/]{1,20})\s*(?P<unit>[^0-9\s]*)")
_DECIMAL = re.compile(r"[0-9]+|[0-9]*[.,][0-9]+")
_FRACTION = re.compile(r"[0-9]/[1-9][0-9]?|[0-9]{2}/(16|32|64)")
_AMBIGUOUS_COMMA = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def parse_length_mm(text: str) -> float:
    """Converts a typed length to millimeters, which is also the default unit.

    Either a point or a comma is the decimal separator. Digit grouping is refused, since `1,250`
    means 1.25 in half of the world.

    Raises:
        EditError: If `text` is not an unambiguous length above 0 and up to `MAX_LENGTH_MM`.

    Example:
        >>> parse_length_mm("12,5 cm")
        125.0
    """
    quoted = text.strip()[:MAX_QUOTED_LENGTH]
    # NFKC maps full-width digits to ASCII. It would also turn "1½" into "11⁄2", whose fraction
    # slash the pattern refuses.
    normalized = unicodedata.normalize("NFKC", text).replace("。", ".").strip().lower()
    match = _LENGTH.fullmatch(normalized)
    if match and match["unit"] in MM_PER_UNIT:
        number = match["number"]
        if _AMBIGUOUS_COMMA.fullmatch(number):
            raise EditError(
                "“{text}” is ambiguous. Type {decimal} or {whole}.",
                text=quoted,
                decimal=quoted.replace(",", "."),
                whole=quoted.replace(",", ""),
            )
        if _DECIMAL.fullmatch(number) or _FRACTION.fullmatch(number):
            length_mm = Fraction(number.replace(",", ".")) * MM_PER_UNIT[match["unit"]]
            if 0 < length_mm <= MAX_LENGTH_MM:
                return float(length_mm)
    raise EditError("Expected a length such as 12.5, 12 cm or 0.5 in, got “{text}”.", text=quoted)
