"""The order of the stages. Each skips what is done, so the same command always resumes."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path

from fundus_jax.data.reading import Dataset
from fundus_jax.errors import InputError
from fundus_jax.report import summary
from fundus_jax.run import STAGES, datasets, migrations, outputs, plan, prepare
from fundus_jax.run.folder import Request, RunFolder
from fundus_jax.runtime import hosts, locks
from fundus_jax.runtime.jobs import Share
from fundus_jax.spec import settings
from fundus_jax.spec.study import Study
from fundus_jax.spec.tasks import BUILT_IN
from fundus_jax.tables.writing import write_table

# Flax, Orbax and Grain take seconds to import. Earlier stages do not wait for them, so the modules
# that need them are imported where they are used.


def run(
    request: Request,
    folder: RunFolder,
    last_stage: str = "report",
    job: Share | None = None,
    finished_only: bool = False,
) -> None:
    """Runs the study up to and including `last_stage`. A `job` trains only its part."""
    stages = STAGES[: STAGES.index(last_stage) + 1]
    if not hosts.is_leader():
        if "train" in stages:
            _follow(request, folder)
        return
    if folder.stored().get("audit"):
        raise InputError(f"{folder.path} holds an audit. Run `audit`, or choose another --workdir.")
    migrations.start_ledger(folder)
    ledger = outputs.ledger_of(folder.path)
    if last_stage == "evaluate" and ledger.wrote("report.html"):
        stages = STAGES  # else the report would keep results that are gone
    names = outputs.of_stages(stages, datasets.assumed_tasks(request.config))
    with ledger.guarding(names, datasets.paths(request.config), outputs.FOLDERS):
        _lead(request, folder, stages, job, finished_only)


def _lead(
    request: Request,
    folder: RunFolder,
    stages: Sequence[str],
    job: Share | None,
    finished_only: bool,
) -> None:
    config, workdir = request.config, folder.path

    # What can be refused is refused first, before any long work or any change to a result.
    folder.create()
    locks.check_they_work(workdir)
    folder.check(config)
    if not config.data.path:
        print("No data.path was given, so this run uses the synthetic cohort.")
    needs_rows = config.data.path or "prepare" in stages or set(config.tasks) - set(BUILT_IN)
    data = datasets.read(config, folder) if needs_rows else []  # a plan needs no eyes drawn
    study = datasets.study_of(config, data[0] if data else None, folder)
    own = [] if finished_only else plan.part_of(study, job) if job else study.members
    if "train" in stages:
        from fundus_jax.run import evaluate, progress
        from fundus_jax.training import feeds, starts, trainer

        trainer.check_room(untrained := progress.untrained(own, workdir))
        first_weights = starts.starting_weights(untrained)
    if "prepare" in stages:
        data = list(map(datasets.identified, data))

    with contextlib.ExitStack() as held:
        lock = held.enter_context(locks.shared_files(workdir, waits=bool(job) or finished_only))
        if "prepare" in stages:
            migrations.upgrade(folder, functools.partial(datasets.read_again, config, folder))
            folder.claim(request, study, data[0].photos)
        elif not folder.is_bound():
            folder.record(request, study)
        files = _plan(request, study, data, workdir)
        if job:
            print(f"Job {job} has {len(own)} of the models.")
        if "prepare" in stages:
            cohorts = prepare.prepare(study, data, folder, config.data.stereo)
            files += [folder / "config.json", folder / "photos.csv", folder / "review.html"]
        if "train" in stages:
            held.enter_context(locks.members(workdir, [member.name for member in own]))
            if job:
                lock.release()  # the other jobs may begin
            done, fed = progress.steps_done(own, workdir), feeds.Feeds(study, cohorts)
            hosts.gather([_shared(request), {member.name: step for member, step in done.items()}])
            trainer.Trainer(fed, workdir).train(done, first_weights)
            files.append(folder / "models")
            if not job:
                files += evaluate.conclude(fed, workdir, stages)
    print(summary.closing(files, is_synthetic=not config.data.path))


def _plan(request: Request, study: Study, data: Sequence[Dataset], workdir: Path) -> list[Path]:
    rows = len(data[0].photos) if data else 2 * request.config.data.synthetic_patients
    labelled = {task: data[0].photos[task.label].count() if data else rows for task in study.tasks}
    table = plan.plan_table(study, labelled, settings.dataset_name(request.config))
    write_table(table, workdir / "plan.csv")
    print(
        plan.describe(table, study, rows),
        *(plan.power(study, data[0].photos) if data else ()),
        sep="\n",
    )
    return [workdir / "plan.csv"]


def _shared(request: Request) -> str:
    return settings.anchored(request.config, Path()).to_json()


def _follow(request: Request, folder: RunFolder) -> None:
    """A host other than the leader joins in the training, and writes only checkpoints."""
    from fundus_jax.training import feeds, starts, trainer

    (leaders, steps), *_ = hosts.gather(None)
    if leaders != _shared(request) or not folder.stored():
        raise InputError(
            f"Every host needs the same settings, and must see the same {folder.path}, "
            "on a shared file system."
        )
    study = folder.study()
    done = {member: steps[member.name] for member in study.members if member.name in steps}
    with contextlib.redirect_stdout(None):
        fed = feeds.Feeds(study, [folder.cohort()])
        trainer.Trainer(fed, folder.path).train(done, starts.starting_weights(done))
