"""Where in the retina is the evidence? Research software, not a medical device.

  fundus-jax [COMMAND] --config=configs/roar.py:glaucoma --config.data.path=TABLE --workdir=DIR

With no command the whole study runs; the same command again resumes it. With no data.path it
runs on a small synthetic cohort.

Commands, each of which runs the study up to and including that stage:
  plan       list the models with their cost in plan.csv
  prepare    check the photographs, find the discs, split the patients, write the records
  train      train the models
  evaluate   write predictions.csv, metrics.csv, the paired tests and the saliency maps
  report     write report.html and its figures

For anyone's table with the columns patient, label, prediction and, optionally, model:
  fundus-jax score --predictions=TABLE --workdir=DIR [--by=COLUMN,COLUMN]

Configs: configs/roar.py:glaucoma, :vcdr or :all, optionally followed by ,quick and ,paper
         configs/transfer.py or configs/transfer.py:quick, which compare three networks
Settings are given as --config.NAME=VALUE; docs/settings.md lists them.
"""

import itertools
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags, logging

from fundus_jax import process
from fundus_jax.errors import InputError
from fundus_jax.study import STAGES


def _parse(parsed: flags.FlagValues, argv: Sequence[str], advice: str) -> list[str]:
    """Returns the words that are no flags."""
    try:
        return parsed(argv)[1:]
    except flags.Error as error:
        raise InputError(f"{error}. {advice}; see --help.") from error


def score(argv: Sequence[str]) -> None:
    parsed, usage = flags.FlagValues(), "score takes --predictions=TABLE, --workdir and --by"
    flags.DEFINE_string("predictions", "", "A table of predictions.", parsed)
    flags.DEFINE_string("workdir", "", "Where the results go.", parsed)
    flags.DEFINE_list("by", [], "Columns whose groups are scored and compared.", parsed)
    if _parse(parsed, argv, usage) != ["score"] or not parsed.predictions:
        raise InputError(f"{usage}; see --help.")
    from fundus_jax.study import score

    table = Path(parsed.predictions).expanduser()
    workdir = Path(parsed.workdir or f"runs/{table.stem}-score").expanduser()
    score.run(table, workdir, list(dict.fromkeys(parsed.by)))


def parse_command_line(argv: Sequence[str]) -> tuple[str, str, dict[str, str], str]:
    """Returns the command, the config's name, the settings given and the workdir."""
    parsed = flags.FlagValues()
    flags.DEFINE_string("config", "", "A config file, and its words after a colon.", parsed)
    flags.DEFINE_string("workdir", "", "The run's folder.", parsed)
    # Settings are taken as text; settings.load knows their types, and says what is wrong.
    names = {match[1] for argument in argv if (match := re.match(r"--?config\.([^=]+)", argument))}
    for name in names:
        flags.DEFINE_string(f"config.{name}", None, "A setting.", parsed)
    words = _parse(parsed, argv, "Settings are given as --config.NAME=VALUE")
    if len(words) > 1 or not set(words) <= set(STAGES):
        raise InputError(
            f"'{' '.join(words)}' is not a command. The commands are {', '.join(STAGES)} and score."
        )
    if not parsed.config:
        raise InputError("Name a config, such as --config=configs/roar.py:glaucoma; see --help.")
    overrides = {name: str(parsed[f"config.{name}"].value) for name in sorted(names)}
    return words[0] if words else "report", parsed.config, overrides, parsed.workdir


def run(argv: Sequence[str]) -> None:
    if {"--help", "-h"} & set(argv):
        print(__doc__)
        return
    # Elsewhere the word may be a flag's value, as in `--workdir score`.
    if any(
        word == "score" and not re.fullmatch("-[^=]*", before)
        for before, word in itertools.pairwise(argv)
    ):
        score(argv)
        return
    command, name, overrides, workdir = parse_command_line(argv)
    # Imported late: --help and the restart wait for no library, a mistyped setting for few.
    from fundus_jax.study import settings

    config = settings.load(name, overrides)
    words = name.partition(".py:")[2].replace(",", "-") or Path(name).stem
    if config.study == "transfer" and words != "transfer":
        words = f"transfer-{words}"  # the other study has a `quick` too

    from fundus_jax.study import stages

    stages.run(
        config,
        Path(workdir or f"runs/{settings.dataset_name(config)}-{words}").expanduser(),
        command,
    )


def main() -> None:
    logging.set_verbosity(logging.ERROR)  # TFDS and Orbax report every step
    with process.command_line():
        run(sys.argv)


if __name__ == "__main__":
    main()
