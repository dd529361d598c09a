"""The study's figure: the main metric against crop size."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fundus_jax.report.summary import HEADLINES, headline_rows

# Okabe and Ito's colours, which colour-blind readers can tell apart.
MODES: dict[str, dict[str, Any]] = {
    "retrain": {"label": "Retrained on the crop", "color": "#0072B2", "marker": "o"},
    "occlusion": {
        "label": "Occluded, not retrained",
        "color": "#D55E00",
        "marker": "^",
        "linestyle": "--",
    },
}
POLICIES = {
    "onh": "ONH crop: the circle is hidden",
    "periphery": "Periphery crop: only the circle is shown",
}


def save_figure(metrics: pd.DataFrame, protocol: str, folder: Path) -> list[Path]:
    tasks = headline_rows(metrics)
    policies = [policy for policy in POLICIES if policy in metrics.policy.to_numpy()] or ["onh"]
    figure = Figure(figsize=(1.6 + 4.2 * len(policies), 1.2 + 3 * len(tasks)), layout="constrained")
    grid = figure.subplots(len(tasks), len(policies), sharey="row", squeeze=False)
    for ((task, dataset), rows), panels in zip(tasks.items(), grid, strict=True):
        for policy, axes in zip(policies, panels, strict=True):
            _draw_panel(axes, rows, policy, HEADLINES[task].no_skill)
        panels[0].set_ylabel(
            f"{HEADLINES[task].title}\n{dataset} (n = {rows.n.iloc[0]})", parse_math=False
        )
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2 * len(policies),
        frameon=False,
    )
    dataset = metrics.dataset.iloc[0]
    title = f"Test split of the {dataset} cohort, {protocol} protocol, with 95% intervals"
    figure.suptitle(title, parse_math=False, fontsize="medium", wrap=True)

    folder.mkdir(exist_ok=True)
    paths = [folder / f"crop_size.{suffix}" for suffix in ("png", "pdf")]
    for path in paths:
        figure.savefig(path, dpi=200)
    return paths


def _draw_panel(axes: Axes, rows: pd.DataFrame, policy: str, no_skill: float) -> None:
    unmasked = rows[rows.policy == "none"].iloc[0]
    axes.axhline(unmasked.value, color="0.2", linewidth=1, label="Unmasked")
    axes.axhspan(unmasked.ci_low, unmasked.ci_high, color="0.2", alpha=0.1, linewidth=0)
    axes.axhline(no_skill, color="0.5", linewidth=1, linestyle=":", label="No skill")
    for mode, style in MODES.items():
        curve = rows[(rows.policy == policy) & (rows["mode"] == mode)].sort_values("diameter")
        axes.plot(curve.diameter, curve.value, markersize=5, **style)
        axes.vlines(
            curve.diameter + (0.4 if mode == "occlusion" else 0),
            curve.ci_low,
            curve.ci_high,
            style["color"],
            linewidth=1,
        )
    # An occluded model's R² can be far below zero, which would flatten everything else.
    if axes.get_ylim()[0] < -1:
        axes.set_ylim(-1, 1.05)
    axes.set_xlim(left=0)
    axes.set_title(POLICIES[policy], fontsize="medium")
    axes.set_xlabel("Circle's diameter (% of the frame's width)")
    axes.spines[["top", "right"]].set_visible(False)
