"""The report of the remove-and-retrain study. It names no patient and no photograph."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from jaxtyping import Float

from fundus_jax.data.tables import write_table
from fundus_jax.evaluation.headlines import HEADLINES
from fundus_jax.evaluation.results import Results
from fundus_jax.report import agreement, cohort, curves, findings, pictures, tables, training
from fundus_jax.report.publish import Drawing, publish
from fundus_jax.report.verdicts import Verdict, verdicts
from fundus_jax.views.policies import Crop


def write_report(
    run: Results, examples: Mapping[Crop, Float[np.ndarray, "size size 3"]]
) -> list[Path]:
    config, tests, crops = run.config, verdicts(run), list(examples)
    cases, epochs = agreement.mean_over_runs(run.predictions), training.histories(run)
    calibration = agreement.calibration_table(cases)
    write_table(calibration, run.path / "tables/calibration.csv")
    drawings: dict[str, Drawing] = {
        "crop_size": lambda: curves.crop_size_figure(tests, config.protocol),
        "example_crops": lambda: pictures.examples_figure(examples),
        "vcdr_density": lambda: agreement.density_figure(cases, run.metrics, crops),
        "calibration": lambda: agreement.calibration_figure(calibration),
        "training": lambda: training.training_figure(epochs),
    }
    for task in config.tasks:
        drawings[f"saliency_{task}"] = functools.partial(
            pictures.saliency_figure, run.maps, task, crops, config.image_size
        )
    kept = run.photos[run.photos.status == "kept"]
    best_epochs = epochs.sort_values("validation_loss").drop_duplicates("model").epoch
    return publish(
        run,
        "report.html",
        drawings,
        {f"cohort_{task}": cohort.cohort_table(kept, task) for task in config.tasks},
        headlines=HEADLINES,
        tests=[_test_set(run, test) for test in tests],
        sectors={
            task: tables.sectors_table(rows) for task, rows in run.table("sectors").groupby("task")
        },
        models=len(best_epochs),
        unfinished=(best_epochs == config.train.epochs).sum(),
    )


def _test_set(run: Results, test: Verdict) -> dict[str, object]:
    groups = run.table("subgroups")
    groups = groups[(groups.task == test.task) & (groups.dataset == test.dataset)]
    return {
        "title": f"{HEADLINES[test.task].task}, tested on {test.dataset}",
        "sentences": findings.sentences(test, run.config),
        "has_unmasked": (test.settings.policy == "none").any(),
        "settings": tables.settings_table(test),
        "controls": tables.controls_table(test),
        "subgroups": tables.subgroups_table(groups, test.task),
    }
