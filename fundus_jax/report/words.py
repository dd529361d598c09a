"""How the report names things, and writes numbers."""

import math
from collections.abc import Iterable
from typing import Any

CONTROLS = {
    "no_skill": "chance",
    "mask_only": "the outline alone",
    "disc_position": "the disc's position",
    "age_sex": "age and sex",
    "site": "the site",
    "image_size": "the picture's size",
    "photo_count": "a patient's number of photographs",
}
POLICIES = {"none": "Unmasked", "onh": "ONH", "periphery": "Periphery"}


def setting_name(setting: Any) -> str:
    """Of a `Crop`, or of a row with its columns."""
    if setting.region:
        return f"{setting.policy.capitalize()} {setting.region.replace(':', ' ')}"
    return POLICIES[setting.policy] + (f" {setting.diameter:g}%" if setting.diameter else "")


def number(value: float, digits: int = 2, sign: str = "") -> str:
    return "undefined" if math.isnan(value) else f"{value:{sign}z.{digits}f}"


def interval(value: float, low: float, high: float, digits: int = 2, sign: str = "") -> str:
    value_text, *ends = (number(figure, digits, sign) for figure in (value, low, high))
    return value_text if math.isnan(value + low) else f"{value_text} [{', '.join(ends)}]"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Iterable[str]) -> str:
    *most, last = items
    return f"{', '.join(most)} and {last}" if most else last


def percents(diameters: Iterable[float]) -> str:
    return listed(f"{diameter:g}" for diameter in diameters) + "%"


def chance(p_value: float) -> str:
    if math.isnan(p_value):
        return "no test"
    return "P < 0.001" if p_value < 0.001 else f"P = {p_value:.3f}"
