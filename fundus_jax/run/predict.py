"""The command `predict`: a finished run's unmasked models score a folder of photographs."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fundus_jax.data import new_photographs, records
from fundus_jax.data.pictures import survey
from fundus_jax.errors import InputError, first_few
from fundus_jax.evaluation.likeness import Likeness
from fundus_jax.evaluation.results import Results
from fundus_jax.evaluation.scores import setting_of
from fundus_jax.report import summary
from fundus_jax.run import progress
from fundus_jax.run.folder import RunFolder
from fundus_jax.run.trained import TrainedMember, applied
from fundus_jax.runtime.ledger import Ledger
from fundus_jax.spec.crops import Crop
from fundus_jax.spec.members import Member
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import LABEL_SOURCE, MODEL_LABELLED, with_label_source
from fundus_jax.tables.writing import write_table

COLUMNS = ["image", "task", "prediction", "reason", "eye", *survey.DISC, "scale", "seen_in"]
FLAGS = {"positive_at_90": "threshold_90", "positive_at_95": "threshold_95"}


def run(workdir: Path, photos: Path, output: Path, degrees: float | None) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a folder. --output takes the name of a CSV file.")
    advice = "It is no earlier output of predict, so choose another name."
    with Ledger(output.parent, "predict", advice).guarding([output.name]):
        _predict(workdir, photos, output, degrees)


def _predict(workdir: Path, photos: Path, output: Path, degrees: float | None) -> None:
    folder = RunFolder(workdir)
    config, study = folder.request().config, folder.study()
    output.parent.mkdir(parents=True, exist_ok=True)
    files = new_photographs.files_in(photos, besides=output)
    members = _chosen(study, workdir)
    models = [TrainedMember(member, folder) for member in members]

    rows = new_photographs.identified(files, workdir, config.data.stereo)
    rows = new_photographs.framed(rows, models[0].framing, degrees)
    found, results = applied(
        lambda batch: [model.predictions(batch) for model in models],
        new_photographs.examined(rows, study.record_size, study.view_degrees, _doubt(folder)),
        min(len(rows), config.train.batch_size),
    )
    is_scored, names = found.reason == "", [member.name for member in members]
    scores = pd.DataFrame(dict(zip(names, results, strict=False)), found.index[is_scored], names)
    rows = rows.assign(**found.round(survey.DIGITS), scale=rows.scale.where(is_scored, ""))
    tables = [
        _of_task(rows, scores, list(runs), workdir)
        for _, runs in itertools.groupby(members, lambda member: member.task)
    ]
    table = pd.concat(tables).sort_index(kind="stable").rename(columns={"note": "warning"})
    table = with_label_source(table, study.tasks)
    stereo = ["stereo_half"] * config.data.stereo
    last = ["warning", *FLAGS, *survey.MEASURES, *table.filter([LABEL_SOURCE])]
    write_table(table[[*COLUMNS, *stereo, *names, *last]], output)

    if not is_scored.any():
        raise InputError(f"No photograph in {photos} could be scored; {output} gives the reasons.")
    print(f"Scored {is_scored.sum()} of {len(rows)} photographs.", *_remarks(table), sep="\n")
    print(summary.closing([output], is_synthetic=not config.data.path))


def _doubt(folder: RunFolder) -> Callable[[records.Record], str]:
    if "likeness" in (results := Results(folder.path)).table_names:
        return Likeness.from_table(results.table("likeness")).warning
    try:
        return Likeness.of(folder.cohort()).warning
    except InputError:
        print(
            "Without tables/likeness.csv or the records, no photograph is compared with the run's."
        )
        return lambda _: ""


def _of_task(
    rows: pd.DataFrame, scores: pd.DataFrame, runs: Sequence[Member], workdir: Path
) -> pd.DataFrame:
    own = scores[[member.name for member in runs]].astype(np.float64)
    mean, fixed = own.mean(axis=1), pd.DataFrame()
    if "thresholds" in (results := Results(workdir)).table_names:
        fixed = results.table("thresholds").set_index("model")
    limits = fixed.reindex([setting_of(runs[0].name)], columns=list(FLAGS.values())).iloc[0]
    flags = {
        flag: (mean > limits[name]).astype("Int64").where(mean.notna() & pd.notna(limits[name]))
        for flag, name in FLAGS.items()
    }
    seen = new_photographs.seen_in(rows, {member.fold for member in runs})
    return rows.assign(task=runs[0].task.name, prediction=mean, seen_in=seen, **own, **flags)


def _chosen(study: Study, workdir: Path) -> list[Member]:
    """For each task, every run of the unmasked model, or of the best if there are several."""
    wanted = [member for member in study.members if member.crop == Crop()]
    settings = {setting_of(member.name): member.task for member in wanted}
    if len(settings) > len(study.tasks):
        ranked = [name for name in Results(workdir).table("selection").model if name in settings]
        best = {settings[name]: name for name in reversed(ranked)}.values()
        wanted = [member for member in wanted if setting_of(member.name) in best]
    if (missing := progress.untrained(wanted, workdir)) == wanted:
        raise InputError(f"{workdir} has no finished unmasked model. Run the study first.")
    if missing:
        print(f"Left out, for lack of weights: {first_few(member.name for member in missing)}.")
    return [member for member in wanted if member not in missing]


def _remarks(table: pd.DataFrame) -> Iterator[str]:
    rows = table[~table.index.duplicated()]
    for reason, count in rows.reason[rows.reason != ""].value_counts().head(5).items():
        yield f"{count} not scored: {reason}."
    for warning, count in (
        rows.warning[rows.warning != ""].str.split("; ").explode().value_counts().items()
    ):
        yield f"{count} have a warning: {warning}."
    if LABEL_SOURCE in table:
        task = table.task[table[LABEL_SOURCE] == MODEL_LABELLED].iloc[0]
        yield f"The photographs that taught {task} were {MODEL_LABELLED}."
    if (rows.scale == "discs").any():
        yield (
            "The photographs do not share one scale with the run's, so their median disc set it. "
            "If you know the camera's degrees, pass --field_of_view."
        )
    if seen := table.index[table.seen_in.isin(["train", "validation"])].nunique():
        yield f"{seen} were used in training or validation, so their predictions are too good."
