"""Where in the retina is the evidence? Research software, not a medical device.

  fundus-jax [COMMAND] --config=configs/roar.py:glaucoma --config.data.path=TABLE --workdir=DIR

With no command the whole study runs. The same command, or one with --workdir alone, resumes it.
With no data.path it runs on a small synthetic cohort. --config.tasks=age,sex:F names other targets.

To start from a table with your own headers:
  fundus-jax init TABLE --output=study.py    then check study.py, and: fundus-jax --config=study.py

Commands, each of which runs the study up to and including that stage:
  plan       list the models with their cost in plan.csv
  prepare    check the photographs, find the discs, split the patients, write the records
  train      train the models
  evaluate   write predictions.csv, metrics.csv, the verdicts and the saliency maps
  report     write report.html and its figures

On a cluster (docs/clusters.md):
  --job=I/N        train part I of N; the jobs share the workdir
  --finished_only  with evaluate or report: train no model, and say which are missing
  --distributed    one process on each host, as one mesh. Outside SLURM and TPU pods,
                   add --coordinator=ADDRESS:PORT --host=I/N
  fundus-jax fetch --config=…   download the pretrained weights for nodes without a network

For new photographs, with a finished run:
  fundus-jax predict --workdir=RUN --photos=DIR --output=CSV [--field_of_view=DEGREES]

For the verdict on a model trained elsewhere, from its table of image and prediction:
  fundus-jax audit --config=… --config.data.path=TABLE --predictions=TABLE --workdir=DIR

For anyone's table with the columns patient, label, prediction and, optionally, model:
  fundus-jax score --predictions=TABLE --workdir=DIR [--by=COLUMN,COLUMN]

Configs: configs/roar.py:glaucoma, :vcdr or :all, then optionally ,probe ,atlas ,quick or ,paper
         configs/transfer.py or configs/transfer.py:quick, which compare three networks
Settings are given as --config.NAME=VALUE; docs/settings.md lists them.
"""

import contextlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from fundus_jax.errors import InputError
from fundus_jax.run import STAGES
from fundus_jax.runtime import hosts, process
from fundus_jax.runtime.jobs import Share

if TYPE_CHECKING:
    from fundus_jax.run.folder import Request, RunFolder

# Each command imports its own modules, so --help and the restart wait for no library.

STUDY = ("workdir", "job", "finished_only", "distributed", "coordinator", "host")
# The flags that each command needs, and those that it may have.
COMMANDS = {
    **dict.fromkeys((*STAGES, "fetch"), ((), ("config", *STUDY))),
    "init": (("table",), ("output",)),
    "audit": (("predictions", "workdir"), ("config",)),
    "predict": (("workdir", "photos", "output"), ("field_of_view",)),
    "score": (("predictions",), ("workdir", "by")),
}


def parse_command_line(argv: Sequence[str]) -> tuple[str, flags.FlagValues]:
    """Returns the command, or nothing, and its flags. The docstring above describes them."""
    given = flags.FlagValues()
    # Settings are taken as text; settings.load knows their types, and says what is wrong.
    settings = {match[1] for word in argv if (match := re.match(r"--?(config\.[^=]+)", word))}
    texts = "config", "workdir", "job", "coordinator", "host", "photos", "output", "predictions"
    for name in (*texts, "table", *settings):
        flags.DEFINE_string(name, "", name, given)
    for name in ("finished_only", "distributed"):
        flags.DEFINE_bool(name, False, name, given)
    flags.DEFINE_float("field_of_view", None, "field_of_view", flag_values=given)
    flags.DEFINE_list("by", [], "by", given)
    try:
        words = given(argv)[1:]
        if words[:1] == ["init"] and len(words) == 2:
            given["table"].parse(words.pop())
        command = " ".join(words)
    except flags.Error as error:
        raise InputError(
            f"{error}. Settings are given as --config.NAME=VALUE; see --help."
        ) from error
    if words[:1] == ["init"] and not given.table:
        raise InputError("init takes one table: fundus-jax init clinic.xlsx --output=study.py")
    if command and command not in COMMANDS:
        raise InputError(f"'{command}' is not a command. The commands are {', '.join(COMMANDS)}.")
    needed, optional = COMMANDS[command or "report"]
    if "config" in optional and not (given.config or given.workdir):
        raise InputError("Name a config, such as --config=configs/roar.py:glaucoma; see --help.")
    present = {name.partition(".")[0] for name in given if given[name].present}
    if present - {*needed, *optional} or not all(given[name].value for name in needed):
        raise InputError(
            f"{command or 'The study'} takes --{', --'.join((*needed, *optional))}"
            + (f", of which it needs --{', --'.join(needed)}" if needed else "")
            + "; see --help."
        )
    return command, given


def _request(given: flags.FlagValues, may_shrink: bool = True) -> tuple["Request", "RunFolder"]:
    from fundus_jax.run import requests

    names = sorted(name for name in given if name.startswith("config."))
    overrides = {name[len("config.") :]: str(given[name].value) for name in names}
    workdir = _path(given.workdir) if given.workdir else None
    return requests.resolve(given.config, overrides, workdir, may_shrink)


def study(command: str, given: flags.FlagValues) -> None:
    request, folder = _request(given)
    job, host = (
        Share.parse(str(given[name].value), name) if given[name].present else None
        for name in ("job", "host")
    )
    last_stage = command or ("train" if job else "report")
    is_late = last_stage in ("evaluate", "report")
    if (job and is_late) or (given.finished_only and not is_late):
        raise InputError("--job only trains, and --finished_only only evaluates or reports.")
    from fundus_jax.runtime import machine

    is_distributed = given.distributed or given.coordinator or host
    if last_stage in ("plan", "prepare") and not is_distributed:
        machine.leave_tpus_alone()  # before anything imports JAX
    from fundus_jax.run import stages

    with hosts.joined(given.coordinator, host) if is_distributed else contextlib.nullcontext():
        stages.run(request, folder, last_stage, job, given.finished_only)


def fetch(given: flags.FlagValues) -> None:
    from fundus_jax.models import pretrained
    from fundus_jax.run import datasets

    request, _ = _request(given, may_shrink=False)  # the data may be named later
    members = datasets.study_of(request.config, None).members
    backbones = dict.fromkeys(member.backbone for member in members if member.start == "transfer")
    files = (str(pretrained.weights_file(backbone)) for backbone in backbones)
    print("\n".join(files) or "This study needs no pretrained weights.")


def init(given: flags.FlagValues) -> None:
    from fundus_jax.run import init

    init.run(_path(given.table), _path(given.output or "study.py"))


def audit(given: flags.FlagValues) -> None:
    from fundus_jax.run import audits

    audits.run(*_request(given), _path(given.predictions))


def predict(given: flags.FlagValues) -> None:
    from fundus_jax.run import predict

    predict.run(_path(given.workdir), _path(given.photos), _path(given.output), given.field_of_view)


def score(given: flags.FlagValues) -> None:
    from fundus_jax.run import score

    table = _path(given.predictions)
    workdir = _path(given.workdir or f"runs/{table.stem}-score")
    score.run(table, workdir, list(dict.fromkeys(given.by)))


def _path(text: str) -> Path:
    return Path(text).expanduser()


def run(argv: Sequence[str]) -> None:
    if {"--help", "-h"} & set(argv):
        print(__doc__)
        return
    command, given = parse_command_line(argv)
    if sys.platform == "win32" and command != "score":  # its file locks and records are POSIX's
        raise InputError("fundus_jax runs on Linux and macOS. On Windows, install it in WSL 2.")
    if other := {one.__name__: one for one in (init, fetch, audit, predict, score)}.get(command):
        other(given)
    else:
        study(command, given)


def main() -> None:
    with process.command_line():
        run(sys.argv)


if __name__ == "__main__":
    main()
