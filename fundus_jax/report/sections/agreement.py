"""Predictions against labels: calibration, and the paper's density panels for a measurement."""

import functools

import matplotlib.figure
import numpy as np
import pandas as pd
import scipy.ndimage

from fundus_jax.evaluation.scores import Scores
from fundus_jax.report.blocks import Blocks, Figure, Heading, Report, Table
from fundus_jax.report.pictures import is_leftmost, picture_grid
from fundus_jax.report.style import BLUE
from fundus_jax.report.words import intervals, number
from fundus_jax.spec.crops import CROP, Crop
from fundus_jax.stats import clustered
from fundus_jax.tables import privacy

CELLS = 100
MOST_BINS, SMALLEST_BIN = 10, 10
COLUMNS = ["task", "dataset", "predicted", "observed", "n", "squared_error", "ci_low", "ci_high"]


def blocks(report: Report) -> Blocks:
    bins = [
        calibration_bins(rows, scores.task.is_class).assign(
            task=scores.task.name, dataset=scores.dataset
        )
        for scores in report.scores
        if (best := report.best.get(scores.task.name))
        for rows in [scores.photographs[best]]
        if not scores.task.is_class
        or rows.prediction.between(0, 1).all()  # else they are no probabilities
    ]
    table = pd.concat(bins or [pd.DataFrame()]).reindex(columns=COLUMNS)
    yield Table(table.set_index("task"), "calibration", is_shown=False)
    if bins:
        yield Heading("Calibration")
        yield Figure(
            "calibration",
            lambda: _calibration_figure(table, report),
            "Calibration of the unmasked model",
            "Test photographs in up to ten bins of equal count, with 95% intervals. A calibrated "
            "model follows the diagonal.",
        )
        titles = {task.name: task.title for task in report.study.tasks}
        names = pd.Index(table.task.map(titles) + ", " + table.dataset, name="Test set")
        cells = {
            "Mean prediction": [f"{one:.3g}" for one in table.predicted],
            "Mean label": intervals(table, "observed"),
        }
        yield Table(pd.DataFrame({**cells, "Photographs": table.n.tolist()}, names))
    for scores in report.scores:
        if not scores.task.is_class and scores.dataset == report.own.name:
            yield Figure(
                f"{scores.task.slug}_density",
                functools.partial(_density_figure, scores, report),
                f"{scores.task.title}: predictions against labels",
                "Kernel density estimates for the test photographs, with the mean absolute error "
                "and Pearson's r.",
            )


def calibration_bins(rows: pd.DataFrame, is_class: bool) -> pd.DataFrame:
    """Of equal count, and of five patients or more."""
    for count in range(min(MOST_BINS, max(1, len(rows) // SMALLEST_BIN)), 0, -1):
        bins = rows.groupby(np.ceil(count * rows.prediction.rank(pct=True)))
        if all(privacy.is_enough(part) for _, part in bins):
            break

    def described(part: pd.DataFrame) -> dict[str, float]:
        patients, names = pd.factorize(part.patient)
        mean = clustered.mean(part.label.to_numpy(float), patients, len(names))
        reach = clustered.Z * mean.variance**0.5
        ends = mean.value - reach, mean.value + reach
        low, high = (
            clustered.wilson(mean.value, mean.variance, len(names))[1:] if is_class else ends
        )
        return {
            "predicted": part.prediction.mean(),
            "observed": mean.value,
            "n": len(part),
            "ci_low": low,
            "ci_high": high,
        }

    error = ((rows.prediction - rows.label) ** 2).mean()
    return pd.DataFrame(described(part) for _, part in bins).assign(squared_error=error)


def _calibration_figure(table: pd.DataFrame, report: Report) -> matplotlib.figure.Figure:
    tests, tasks = (
        table.groupby(["task", "dataset"], sort=False),
        {task.name: task for task in report.study.tasks},
    )
    columns = min(3, len(tests))
    lines = -(-len(tests) // columns)
    figure = matplotlib.figure.Figure((2.85 * columns, 2.9 * lines), layout="constrained")
    for place, ((name, dataset), rows) in enumerate(tests, 1):
        axes, task = figure.add_subplot(lines, columns, place, box_aspect=1), tasks[name]
        both = rows[["predicted", "observed"]].to_numpy()
        ends = (0, 1) if task.is_class else (both.min(), both.max())
        axes.plot(ends, ends, color="0.5", linewidth=1, linestyle=":")
        axes.plot(rows.predicted, rows.observed, "o-", color=BLUE, markersize=4)
        axes.vlines(rows.predicted, rows.ci_low, rows.ci_high, BLUE, linewidth=0.8)
        error = "Brier score" if task.is_class else "Mean squared error"
        axes.set_title(f"{task.title}, {dataset}\n{error} {rows.squared_error.iloc[0]:.3g}")
        axes.set(xlabel="Mean prediction", ylabel="Mean label")
    return figure


def _density_figure(scores: Scores, report: Report) -> matplotlib.figure.Figure:
    """Of each crop's model; with several networks, of the best."""
    settings = scores.settings
    settings = settings[
        (settings.policy != "none") | (settings.model == report.best.get(scores.task.name))
    ]
    models = {Crop(*crop): model for model, *crop in settings[["model", *CROP]].to_numpy()}
    figure, panels = picture_grid(list(models), gap=0.14)
    figures = (
        report.rows("metrics", scores.task, scores.dataset).set_index(["model", "metric"]).value
    )
    middle, spread = scores.rows.label.mean(), scores.rows.label.std()  # no patient's own extreme
    low, high = (float(f"{middle + way * 3 * spread:.2g}") for way in (-1, 1))
    low, high = (low, high) if low < high else (middle - 3 * spread, middle + 3 * spread)
    for crop, (axes,) in panels.items():
        pairs = scores.photographs[models[crop]][["label", "prediction"]].clip(low, high)
        counts, *_ = np.histogram2d(pairs.label, pairs.prediction, CELLS, [(low, high)] * 2)
        # Scott's rule, with a floor for a model that always says the same.
        widths = np.fmax(pairs.std() / (high - low) * len(pairs) ** (-1 / 6), 0.015)
        density = scipy.ndimage.gaussian_filter(counts, CELLS * widths, mode="constant")
        axes.imshow(density, "Blues", origin="lower", extent=(0, 1, 0, 1), interpolation="bilinear")
        axes.plot((0, 1), (0, 1), color="0.4", linewidth=0.5)
        axes.text(0.04, 0.96, f"MAE {figures[models[crop], 'mae']:.3g}", va="top", fontsize=6)
        axes.text(
            0.96, 0.04, f"r {number(figures[models[crop], 'pearson_r'])}", ha="right", fontsize=6
        )
        axes.tick_params(labelsize=6, length=2, pad=1)
        if is_leftmost(axes, figure):
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_ticks((0, 1), (f"{low:.3g}", f"{high:.3g}"))
            axes.set_ylabel("Label", fontsize=7, labelpad=0)
    figure.supxlabel(f"Predicted {scores.task.noun}", fontsize=7, y=0.005)
    return figure
