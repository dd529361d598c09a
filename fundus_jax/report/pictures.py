"""Figures made of pictures: the example crops, and the paper's mean saliency maps."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.ndimage
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fundus_jax.report.words import setting_name
from fundus_jax.views.policies import Crop
from fundus_jax.views.sectors import SECTORS

Map = Float[np.ndarray, "window window"]

MOST_COLUMNS = 9
LETTERS = dict(zip(SECTORS, ("T", "ST", "SN", "N", "IN", "IT"), strict=True))


def picture_grid(
    crops: Sequence[Crop], kinds: int = 1, gap: float = 0.08
) -> tuple[Figure, dict[Crop, list[Axes]]]:
    """A row for each policy, as in the paper, and a column of `kinds` panels for each crop."""
    families = [("none", "onh"), ("periphery",), ("sector", "ring")]
    by_policy = [[crop for crop in crops if crop.policy in family] for family in families]
    lines = [
        row[start : start + MOST_COLUMNS]
        for row in by_policy
        for start in range(0, len(row), MOST_COLUMNS)
    ]
    # Placed by hand, in inches: a layout engine takes seconds for so many panels.
    columns, margin, title = max(map(len, lines)), 0.45, 0.3
    side = min(2.0, (8.5 - margin) / columns - gap)
    line_height = title + kinds * (side + gap)
    width, height = margin + columns * (side + gap), len(lines) * line_height + 2 * gap
    figure, panels = Figure(figsize=(width, height)), {}
    for row, line in enumerate(lines):
        for column, crop in enumerate(line):
            left, top = margin + column * (side + gap), height - row * line_height - title
            panels[crop] = [
                figure.add_axes(
                    (
                        left / width,
                        (top - side - kind * (side + gap)) / height,
                        side / width,
                        side / height,
                    ),
                    xticks=[],
                    yticks=[],
                )
                for kind in range(kinds)
            ]
            name = setting_name(crop)
            panels[crop][0].set_title(
                "\n".join(name.rsplit(" ", 1)) if crop.region else name, fontsize=7, pad=2
            )
    return figure, panels


def is_leftmost(axes: Axes, figure: Figure) -> bool:
    return axes.get_position().x0 <= figure.axes[0].get_position().x0


def examples_figure(examples: Mapping[Crop, Float[np.ndarray, "size size 3"]]) -> Figure:
    figure, panels = picture_grid(list(examples))
    for crop, (axes,) in panels.items():
        axes.imshow(examples[crop])
    return figure


def saliency_figure(
    maps: Mapping[str, Map], task: str, crops: Sequence[Crop], size: int
) -> Figure | None:
    if not (crops := [crop for crop in crops if f"{task}-{crop.name}-trained" in maps]):
        return None
    kinds = [kind for kind in ("trained", "randomised") if f"{task}-{crops[0].name}-{kind}" in maps]
    figure, panels = picture_grid(crops, len(kinds))
    for crop, column in panels.items():
        for kind, axes in zip(kinds, column, strict=True):
            _draw_map(axes, maps[f"{task}-{crop.name}-{kind}"], size)
            if is_leftmost(axes, figure):
                axes.set_ylabel(f"{kind.capitalize()}\nweights", fontsize=7)
        _draw_sectors(column[0], are_named=crop == crops[0])
    return figure


def _draw_map(axes: Axes, saliency: Map, size: int) -> None:
    """Lengths are in frames, from the disc. Each map has its own scale of colour."""
    seen = (saliency > 0).astype(float)
    blurred, weight = (scipy.ndimage.gaussian_filter(one, size / 128) for one in (saliency, seen))
    smooth = seen * blurred / np.maximum(weight, 1e-6)  # a mask's edge stays sharp
    start, end = (np.array([0, len(saliency)]) - len(saliency) // 2 - 0.5) / size
    axes.imshow(smooth, "inferno", vmin=0, vmax=smooth.max() or 1, extent=(start, end, end, start))
    axes.set(xlim=(-0.5, 0.5), ylim=(0.5, -0.5), facecolor="#000004")


def _draw_sectors(axes: Axes, are_named: bool) -> None:
    def point(degrees: float, distance: float) -> tuple[float, float]:
        return -distance * math.cos(math.radians(degrees)), -distance * math.sin(
            math.radians(degrees)
        )

    for name, (start, reach) in SECTORS.items():
        axes.plot(*zip(point(start, 0.12), point(start, 0.5), strict=True), "w", lw=0.4, alpha=0.6)
        if are_named:
            place = point(start + reach / 2, 0.4)
            axes.text(*place, LETTERS[name], color="white", fontsize=6, ha="center", va="center")
