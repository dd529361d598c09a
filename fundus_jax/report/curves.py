"""The study's figure: the main metric against crop size, with the controls drawn on it."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.report.style import BLUE, GREEN, PURPLE, VERMILION
from fundus_jax.report.verdicts import Verdict
from fundus_jax.report.words import CONTROLS

MODES: dict[str, dict[str, Any]] = {
    "retrain": {"label": "Retrained on the crop", "color": BLUE, "marker": "o", "mfc": "white"},
    "occlusion": {
        "label": "Occluded, not retrained",
        "color": VERMILION,
        "marker": "^",
        "ls": "--",
    },
    "mask_only": {"label": "Control: the outline alone", "color": GREEN, "marker": "s", "ls": "-."},
}
POLICIES = {
    "onh": "ONH crop: the circle is hidden",
    "periphery": "Periphery crop: only the circle is shown",
}


def crop_size_figure(tests: Sequence[Verdict], protocol: str) -> Figure:
    swept = {policy for test in tests for policy in test.settings.policy}
    policies = [policy for policy in POLICIES if policy in swept] or ["onh"]
    figure = Figure(figsize=(8.5, 1.1 + 2.9 * len(tests)), layout="constrained")
    grid = figure.subplots(len(tests), len(policies), sharey="row", squeeze=False)
    for test, panels in zip(tests, grid, strict=True):
        for policy, axes in zip(policies, panels, strict=True):
            _draw_references(axes, test)
            _draw_curves(axes, test, policy)
        # An occluded model's R² can be far below zero, which would flatten everything else.
        if panels[0].get_ylim()[0] < -1:
            panels[0].set_ylim(-1, 1.05)
        panels[0].set_ylabel(
            f"{HEADLINES[test.task].title}\n{test.dataset} (n = {test.figures.n.iloc[0]})"
        )
    keys = {
        line.get_label(): line for axes in grid.flat for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=3)
    figure.suptitle(f"Test figures under the {protocol} protocol, with 95% intervals")
    return figure


def _draw_references(axes: Axes, test: Verdict) -> None:
    whole = test.figures[test.figures.policy == "none"].set_index("mode")
    for unmasked in whole[whole.index == "retrain"].itertuples():
        axes.axhline(unmasked.value, color="0.2", linewidth=1, label="Unmasked")
        axes.axhspan(unmasked.ci_low, unmasked.ci_high, color="0.2", alpha=0.1, linewidth=0)
    axes.axhline(HEADLINES[test.task].no_skill, color="0.5", linewidth=1, ls=":", label="Chance")
    baselines = whole.value.drop(["retrain", "mask_only"], errors="ignore").dropna()
    if len(baselines):
        label = "Control: the strongest baseline"
        axes.axhline(baselines.max(), color=PURPLE, linewidth=1.5, ls=(0, (6, 2)), label=label)
        axes.annotate(
            CONTROLS[str(baselines.idxmax())],
            (1, baselines.max()),
            (0, 2),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            fontsize=7,
            color="#9C4977",
            ha="right",
            va="bottom",
        )


def _draw_curves(axes: Axes, test: Verdict, policy: str) -> None:
    rows = test.figures[test.figures.policy == policy].sort_values("diameter")
    widest = max(rows.diameter, default=60)
    for shift, (mode, style) in enumerate(MODES.items()):
        if len(curve := rows[rows["mode"] == mode]):
            # A little aside, so that no interval hides another.
            places = curve.diameter + (0, 1, -1)[shift] * widest / 120
            axes.plot(places, curve.value, markersize=5, zorder=5 - shift, **style)
            axes.vlines(places, curve.ci_low, curve.ci_high, style["color"], linewidth=0.8)
    won = test.settings[(test.settings.policy == policy) & test.settings.beats_controls]
    if len(test.controls):
        label = "Retrained, and beats every control"
        axes.plot(won.diameter, won.value, "o", color=BLUE, markersize=6, zorder=6, label=label)
    axes.set_xlim(0, 1.06 * widest)
    axes.set_title(POLICIES[policy])
    axes.set_xlabel("Circle's diameter (% of the frame's width)")
