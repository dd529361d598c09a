"""The stages that follow training: the controls, predictions, statistics, maps and the report."""

from collections.abc import Sequence
from pathlib import Path

import jax
import pandas as pd

from fundus_jax.attribution import runner
from fundus_jax.data.cohort import Cohort
from fundus_jax.evaluation import baselines, predictions, statistics
from fundus_jax.evaluation.likeness import Likeness
from fundus_jax.evaluation.results import Results
from fundus_jax.evaluation.scores import setting_of
from fundus_jax.report import summary
from fundus_jax.run import outputs, progress
from fundus_jax.runtime import process
from fundus_jax.runtime.files import save_arrays
from fundus_jax.spec.members import Member
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import with_label_source
from fundus_jax.tables.writing import write_table
from fundus_jax.training.feeds import Feeds
from fundus_jax.training.starts import starting_weights
from fundus_jax.training.trainer import Trainer


def conclude(feeds: Feeds, workdir: Path, stages: Sequence[str]) -> list[Path]:
    """What needs all members, or all that there are."""
    study, files = feeds.study, []
    members, missing = progress.usable(study.members, workdir)
    tasks = {member.task for member in members}
    controls = [control for control in study.controls if control.task in tasks]
    _train_controls(controls, feeds, workdir)
    if "evaluate" in stages:
        write_table(missing, workdir / "tables/missing.csv")
        files += _evaluate(members, controls, feeds, workdir)
    if "report" in stages:
        files += report(study, workdir)
    if len(missing):
        print(f"\n{summary.missing(missing, len(study.members))}")
    return files


def _train_controls(controls: Sequence[Member], feeds: Feeds, workdir: Path) -> None:
    """A fold's finished ones take part again, so that a killed run's group stays the same."""
    left = {(control.task, control.fold) for control in progress.pending(controls, workdir)}
    chosen = [control for control in controls if (control.task, control.fold) in left]
    trainer = Trainer(feeds, workdir, jax.local_devices())
    trainer.train(dict.fromkeys(chosen, 0), starting_weights(chosen))


def _evaluate(
    members: Sequence[Member], controls: Sequence[Member], feeds: Feeds, workdir: Path
) -> list[Path]:
    study = feeds.study
    tables = write_statistics(
        study, *_predicted(members, controls, feeds, workdir), feeds.cohorts, workdir
    )
    write_table(Likeness.of(feeds.cohorts[0]).table(), workdir / "tables/likeness.csv")
    process.release_memory()
    best = set(tables["selection"].drop_duplicates("task").model)
    chosen = [member for member in members if setting_of(member.name) in best]
    maps, sectors = runner.explain(members, chosen, feeds, workdir)
    save_arrays(workdir / "saliency.npz", maps)
    write_table(with_label_source(sectors, study.tasks), workdir / "tables/sectors.csv")
    process.release_memory()
    print(summary.results(study, Results(workdir)))
    return [workdir / name for name in ("predictions.csv", "metrics.csv", "tables")]


def _predicted(
    members: Sequence[Member], controls: Sequence[Member], feeds: Feeds, workdir: Path
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of predictions.csv, and the baselines'."""
    rows = [
        table for own in (members, controls) for table in predictions.predict(own, feeds, workdir)
    ]
    simple = list(baselines.predict(members, feeds)) if feeds.study.baselines else []
    predicted = pd.concat(rows + simple * bool(controls), ignore_index=True)
    return predicted, pd.concat(simple or [pd.DataFrame()])


def write_statistics(
    study: Study,
    predicted: pd.DataFrame,
    simple: pd.DataFrame,
    cohorts: Sequence[Cohort],
    workdir: Path,
) -> dict[str, pd.DataFrame]:
    """`simple` holds the baselines' predictions."""
    has_halves = predicted.stereo_half.any()
    write_table(
        with_label_source(
            predicted if has_halves else predicted.drop(columns="stereo_half"), study.tasks
        ),
        workdir / "predictions.csv",
    )
    tables = statistics.tables(study, predicted, simple, cohorts)
    for name, table in tables.items():
        write_table(
            with_label_source(table, study.tasks),
            workdir / ("" if name == "metrics" else "tables") / f"{name}.csv",
        )
    return tables


def report(study: Study, workdir: Path) -> list[Path]:
    from fundus_jax.report import page  # Matplotlib is slow to import

    outputs.remove_stale(workdir, files := page.write(study, Results(workdir)))
    return [workdir / "figures"] * (len(files) > 1) + [workdir / "report.html"]
