"""Training curves."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.results import Results
from fundus_jax.report.style import BLUE, ORANGE, PURPLE
from fundus_jax.report.words import POLICIES

COLOURS = {"none": "black", "onh": BLUE, "periphery": ORANGE}
LOSSES = {"training_loss": "Training loss", "validation_loss": "Validation loss"}


def histories(run: Results) -> pd.DataFrame:
    """A row for each retrained model and epoch."""
    models = run.predictions[run.predictions["mode"] == "retrain"].drop_duplicates("model")
    return pd.concat(
        run.history(model.model)
        .reset_index()
        .assign(model=model.model, task=model.task, policy=model.policy)
        for model in models.itertuples()
    )


def training_figure(epochs: pd.DataFrame) -> Figure:
    tasks = epochs.groupby("task", sort=False)
    figure, keys = Figure(figsize=(8.5, 0.4 + 2.4 * len(tasks)), layout="constrained"), {}
    grid = figure.subplots(len(tasks), 2, sharey="row", squeeze=False)
    for (task, rows), panels in zip(tasks, grid, strict=True):
        for (loss, title), axes in zip(LOSSES.items(), panels, strict=True):
            for (policy, _), curve in rows.groupby(["policy", "model"]):
                (keys[POLICIES.get(policy, "Sector or ring")],) = axes.plot(
                    curve.epoch,
                    curve[loss],
                    "-" if len(curve) > 1 else "o",
                    color=COLOURS.get(policy, PURPLE),
                    linewidth=0.8,
                    zorder=3 if policy == "none" else 2,
                )
            axes.set(title=f"{HEADLINES[str(task)].task}: {title.lower()}", xlabel="Epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        # One wild epoch would flatten all the others.
        panels[0].set_ylim(0, min(panels[0].get_ylim()[1], 3 * rows.training_loss.max()))
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=len(keys))
    return figure
