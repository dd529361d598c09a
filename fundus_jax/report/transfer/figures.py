"""Christopher's Figures 3 to 6."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from fundus_jax.evaluation.results import Results
from fundus_jax.report.style import BLUE, GREEN, ORANGE, PURPLE, VERMILION
from fundus_jax.report.transfer.case import Case

STARTS = {"native": VERMILION, "transfer": BLUE}
NETWORKS = {"resnet50": BLUE, "inception_v3": VERMILION, "vgg16": GREEN, "resnet18": PURPLE}
CLASSES = ("healthy", "glaucoma")


def validation_figure(run: Results) -> Figure:
    networks = run.predictions.drop_duplicates("model").groupby("network", sort=False)
    figure, keys = Figure(figsize=(1 + 2.5 * len(networks), 2.9), layout="constrained"), {}
    panels = figure.subplots(1, len(networks), sharey=True, squeeze=False)[0]
    for (network, members), axes in zip(networks, panels, strict=True):
        for member in members.itertuples():
            losses = run.history(member.model).validation_loss
            places = losses.index * (run.config.train.epoch_steps or 1)
            (keys[member.start],) = axes.plot(
                places, losses, ".-", color=STARTS[member.start], linewidth=0.8, markersize=3
            )
        axes.set(title=network, xlabel="Iteration" if run.config.train.epoch_steps else "Epoch")
    # Guessing costs 0.69, and one wild epoch would flatten all the others.
    panels[0].set(ylabel="Validation loss", ylim=(0, min(panels[0].get_ylim()[1], 2)))
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=2)
    return figure


def roc_figure(tested: pd.DataFrame) -> Figure:
    starts = tested.groupby("start", sort=False)
    figure = Figure(figsize=(3.6 * len(starts), 3.6), layout="constrained")
    for place, (start, rows) in enumerate(starts, 1):
        axes = figure.add_subplot(1, len(starts), place, aspect=1)
        axes.plot((0, 1), (0, 1), color="0.5", linewidth=1, linestyle=":")
        for network, cases in rows.groupby("network", sort=False):
            curve = roc_curve(cases.label, cases.prediction)[:2]
            axes.plot(*curve, color=NETWORKS.get(network, ORANGE), linewidth=1.2, label=network)
        axes.set(title=start.capitalize(), xlabel="1 - specificity", ylabel="Sensitivity")
        axes.legend(loc="lower right")
    return figure


def gallery_figure(cases: Sequence[Case]) -> Figure:
    kinds = list(dict.fromkeys(case.kind for case in cases))
    figure = Figure(figsize=(2.8 * len(kinds), 3.5), layout="constrained")
    for kind, part in zip(
        kinds, figure.subfigures(1, len(kinds), squeeze=False, wspace=0.05)[0], strict=True
    ):
        part.suptitle(kind, fontweight="bold")
        for label, panels in zip(CLASSES, part.subplots(2, 2), strict=True):
            shown = [case for case in cases if (case.kind, case.label) == (kind, label)]
            for axes, case in zip(panels, shown, strict=False):
                axes.imshow(case.image.clip(0, 1))
                axes.set_title(f"{label.capitalize()}: {case.prediction:.2f}", fontsize=8)
            for axes in panels:
                axes.set_axis_off()
    return figure


def occlusion_figure(maps: Mapping[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(8.5, 2.4), layout="constrained")
    for name, (plain, overlaid) in zip(CLASSES, figure.subplots(1, 4).reshape(2, 2), strict=True):
        found = maps[f"occlusion-{name}"]
        drawn = plain.imshow(found, "inferno", vmin=0, interpolation="bilinear")
        figure.colorbar(drawn, ax=plain, shrink=0.6)
        overlaid.imshow(maps[f"picture-{name}"].clip(0, 1))
        if np.ptp(found):
            overlaid.contour(
                found,
                found.min() + np.ptp(found) * np.array([0.5, 0.8]),
                colors="white",
                linewidths=[0.6, 1.4],
            )
        plain.set_title(name.capitalize())
        overlaid.set_title("On the mean picture")
        plain.set_axis_off()
        overlaid.set_axis_off()
    return figure
