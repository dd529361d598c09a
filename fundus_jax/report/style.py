"""What all figures share."""

import base64
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from fundus_jax.files import replacing

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
STYLE: dict[Any, object] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a data set's name stays text
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


def save_figure(figure: Figure, stem: Path) -> str:
    """Writes a PNG and a PDF file, and returns the first as a data URL."""
    for kind in ("png", "pdf"):
        with replacing(stem.with_suffix(f".{kind}")) as scratch:
            figure.savefig(scratch, format=kind, dpi=200)
        figure.set_layout_engine("none")  # laying out takes as long as drawing, and is done
    return (
        "data:image/png;base64," + base64.b64encode(stem.with_suffix(".png").read_bytes()).decode()
    )
