"""report.html, figures/ and the page's tables. None of them names a patient or a photograph."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from jaxtyping import Float
from matplotlib.figure import Figure

import fundus_jax
from fundus_jax.data.tables import write_table
from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.results import Results
from fundus_jax.pages import write_html
from fundus_jax.report import agreement, cohort, curves, findings, pictures, style, tables, training
from fundus_jax.report.verdicts import Verdict, verdicts
from fundus_jax.study.crops import Crop


def write_report(
    run: Results, examples: Mapping[Crop, Float[np.ndarray, "size size 3"]]
) -> list[Path]:
    config, tests = run.config, verdicts(run)
    kept = run.photos[run.photos.status == "kept"]
    own = kept[kept.dataset == kept.dataset.iloc[0]]
    cases, epochs = agreement.mean_over_runs(run.predictions), training.histories(run)
    calibration = agreement.calibration_table(cases)
    write_table(calibration, run.path / "tables/calibration.csv")
    cohorts = {f"cohort_{task}": cohort.cohort_table(kept, task) for task in config.tasks}
    shown = {"flow": cohort.flow_table(run.photos), **cohorts}
    for name, table in shown.items():
        write_table(table.reset_index(allow_duplicates=True), run.path / f"tables/{name}.csv")

    # A data set's name may have letters that the font lacks. The page itself shows them.
    with matplotlib.rc_context(style.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        drawn = {
            "crop_size": curves.crop_size_figure(tests, config.protocol),
            "example_crops": pictures.examples_figure(examples),
            "calibration": agreement.calibration_figure(calibration),
            "training": training.training_figure(epochs),
            **_optional_figures(run, cases, list(examples)),
        }
        figures = {
            name: (style.save_figure(figure, run.path / "figures" / name), figure.get_figwidth())
            for name, figure in drawn.items()
        }
    for task in config.tasks:
        if f"saliency_{task}" not in drawn:  # an earlier run's would be out of date
            for file in run.path.glob(f"figures/saliency_{task}.p[nd][gf]"):
                file.unlink()

    sectors = run.table("sectors")
    best_epochs = epochs.sort_values("validation_loss").drop_duplicates("model").epoch
    write_html(
        "report.html",
        run.path / "report.html",
        config=config,
        versions={"fundus_jax": fundus_jax.__version__, **run.versions},
        headlines=HEADLINES,
        tests=[_test_set(run, test) for test in tests],
        figures=figures,
        tables=shown,
        sectors={task: tables.sectors_table(rows) for task, rows in sectors.groupby("task")},
        own=own.dataset.iloc[0],
        has_patients=not own.patient.equals(own.image),
        copies=(own.copy_of != "").sum(),
        located=(own.disc_source == "locator").sum(),
        inferred_sides=(own.eye_source == "locator").sum(),
        models=len(best_epochs),
        unfinished=(best_epochs == config.train.epochs).sum(),
    )
    return [run.path / "figures", run.path / "report.html"]


def _optional_figures(run: Results, cases: pd.DataFrame, crops: list[Crop]) -> dict[str, Figure]:
    config = run.config
    figures = {
        f"saliency_{task}": pictures.saliency_figure(run.maps, task, crops, config.image_size)
        for task in config.tasks
        if f"{task}-none-trained" in run.maps
    }
    if "vcdr" in config.tasks:
        own = cases.dataset.iloc[0]
        rows, metrics = (
            one[(one.task == "vcdr") & (one.dataset == own)] for one in (cases, run.metrics)
        )
        figures["vcdr_density"] = agreement.density_figure(rows, metrics, crops)
    return figures


def _test_set(run: Results, test: Verdict) -> dict[str, object]:
    groups = run.table("subgroups")
    groups = groups[(groups.task == test.task) & (groups.dataset == test.dataset)]
    return {
        "title": f"{HEADLINES[test.task].task}, tested on {test.dataset}",
        "sentences": findings.sentences(test, run.config),
        "settings": tables.settings_table(test),
        "controls": tables.controls_table(test),
        "subgroups": tables.subgroups_table(groups, test.task),
    }
