"""How the report names things, and writes numbers."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

SHORTCUTS = {
    "outline": "the outline of what is visible",
    "disc_position": "the disc's position",
    "disc_size": "the disc's size",
    "site": "the site",
    "image_size": "the picture's size",
    "camera": "the camera",
    "pixels": "colour and sharpness",
    "quality": "the photograph's quality",
    "vcdr_measured": "the model-labelled VCDR",
    "photo_count": "a patient's number of photographs",
    "all": "all together",
}
POLICIES = {"none": "Whole photograph", "onh": "Disc hidden", "periphery": "Only the disc shown"}


def shortcut_name(name: object) -> str:
    return SHORTCUTS.get(str(name), str(name))


def kinds_of_reason(reasons: pd.Series) -> pd.Series:
    """Without the details, which can quote a file or a cell."""
    reasons = reasons.str.replace(r" at \(.*\)| '.*'", "", regex=True)
    return reasons.str.replace(r"(?s):.*|; --config.*", "", regex=True)


def setting_name(setting: Any) -> str:
    """Of a `Crop`, or of a row with its columns."""
    if not setting.region:
        return POLICIES[setting.policy] + (f", {setting.diameter:g}%" if setting.diameter else "")
    action, *place = setting.region.split(":")
    name = "ring" if setting.policy == "ring" else place.pop(0)
    name = f"Only {name}" if action == "keep" else f"{name.capitalize()} hidden"
    return name + "".join(f", {span}%" for span in place)


def number(value: float, digits: int = 2, sign: str = "") -> str:
    return "undefined" if math.isnan(value) else f"{value:{sign}z.{digits}f}"


def interval(value: float, low: float, high: float, digits: int = 2, sign: str = "") -> str:
    value_text, *ends = (number(figure, digits, sign) for figure in (value, low, high))
    return value_text if math.isnan(value + low) else f"{value_text} [{', '.join(ends)}]"


def intervals(
    rows: pd.DataFrame, value: str = "value", digits: int = 2, sign: str = ""
) -> list[str]:
    figures = zip(rows[value], rows.ci_low, rows.ci_high, strict=True)
    return [interval(middle, low, high, digits, sign) for middle, low, high in figures]


def by_metric(figures: pd.DataFrame, index: str, digits: int = 3) -> pd.DataFrame:
    """Rows of metrics.csv as text, with a column for each metric."""
    cells = figures.assign(cell=intervals(figures, digits=digits))
    return cells.pivot(index=index, columns="metric", values="cell").loc[figures[index].unique()]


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
