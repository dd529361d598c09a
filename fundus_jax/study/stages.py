"""The order of the stages. Each skips what is done, so the same command always resumes."""

from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from fundus_jax.data import cohort, records, synthetic
from fundus_jax.data.tables import write_table
from fundus_jax.report import summary
from fundus_jax.study import STAGES, plan, settings
from fundus_jax.study.folder import RunFolder

Source = type[records.FundusBuilder]


def run(config: ConfigDict, workdir: Path, last_stage: str = "report") -> None:
    """Runs the study up to and including `last_stage`."""
    stages = STAGES[: STAGES.index(last_stage) + 1]
    folder = RunFolder(workdir)
    source = records.find_builder(config.data.source)
    with folder.locked():
        # What can be refused is refused first, before any long work or any change to a result.
        folder.check(config)
        if not config.data.path:
            print("No data.path was given, so this run uses the synthetic cohort.")
        if config.data.path or "prepare" in stages:
            photos = _read_rows(config, source, folder)
            rows, labelled = len(photos), {task: photos[task].count() for task in config.tasks}
        else:  # a plan needs no eyes drawn
            rows = 2 * config.data.synthetic_patients
            labelled = dict.fromkeys(config.tasks, rows)
        if "train" in stages:
            # Flax, Orbax and Grain take seconds to import, which earlier stages do not wait for.
            from fundus_jax.study.sweep import Sweep

            sweep = Sweep(config, folder)
        if "prepare" in stages:
            photos = cohort.identify_files(photos)
            folder.claim(config, rows=records.fingerprint(photos))

        table = plan.plan_table(config, labelled)
        write_table(table, folder / "plan.csv")
        print(plan.describe(table, config, rows))
        files = [folder / "plan.csv"]
        if "prepare" in stages:
            prepared = _prepare(config, source, photos, folder)
            files += [folder / "config.json", folder / "photos.csv"]
        if "train" in stages:
            files += sweep.train(prepared)
        if "evaluate" in stages:
            files += sweep.evaluate(prepared)
        if "report" in stages:
            files += sweep.report()
        print(summary.closing(files, is_synthetic=not config.data.path))


def _read_rows(config: ConfigDict, source: Source, folder: RunFolder) -> pd.DataFrame:
    if config.data.path:
        path = Path(config.data.path).expanduser()
    else:
        patients, size = config.data.synthetic_patients, max(192, config.image_size)
        path = synthetic.write_cohort(folder / "synthetic", patients, size, config.seed)
    headers = {name: header for name, header in config.data.columns.items() if header}
    photos = cohort.read_rows(source, path, headers, config.tasks)
    return photos.assign(dataset=settings.dataset_name(config))


def _prepare(
    config: ConfigDict, source: Source, photos: pd.DataFrame, folder: RunFolder
) -> cohort.Cohort:
    builder = source(photos, config.image_size, folder / "records")
    prepared = cohort.prepare(builder, photos, config.tasks, config.seed, folder / "photos.csv")
    folder.claim(config, split=records.fingerprint(prepared.photos, ["digest", "split"]))
    print(summary.cohort(prepared.photos, len(photos)))
    return prepared
