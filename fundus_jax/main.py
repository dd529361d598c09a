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

Configs: configs/roar.py:glaucoma, :vcdr or :all, optionally followed by ,quick and ,paper
Settings are given as --config.NAME=VALUE; docs/settings.md lists them.
"""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags, logging

from fundus_jax import process
from fundus_jax.errors import InputError
from fundus_jax.study import STAGES


def parse_command_line(argv: Sequence[str]) -> tuple[str, str, dict[str, str], str]:
    """Returns the command, the config's name, the settings given and the workdir."""
    parsed = flags.FlagValues()
    flags.DEFINE_string("config", "", "A config file, and its words after a colon.", parsed)
    flags.DEFINE_string("workdir", "", "The run's folder.", parsed)
    # Settings are taken as text; settings.load knows their types, and says what is wrong.
    names = {match[1] for argument in argv if (match := re.match(r"--?config\.([^=]+)", argument))}
    for name in names:
        flags.DEFINE_string(f"config.{name}", None, "A setting.", parsed)
    try:
        _, *words = parsed(argv)
    except flags.Error as error:
        raise InputError(
            f"{error}. Settings are given as --config.NAME=VALUE; see --help."
        ) from error
    if len(words) > 1 or not set(words) <= set(STAGES):
        raise InputError(
            f"'{' '.join(words)}' is not a command. The commands are {', '.join(STAGES)}."
        )
    if not parsed.config:
        raise InputError("Name a config, such as --config=configs/roar.py:glaucoma; see --help.")
    overrides = {name: str(parsed[f"config.{name}"].value) for name in sorted(names)}
    return words[0] if words else "report", parsed.config, overrides, parsed.workdir


def run(argv: Sequence[str]) -> None:
    if {"--help", "-h"} & set(argv):
        print(__doc__)
        return
    command, name, overrides, workdir = parse_command_line(argv)
    # Imported late: --help and the restart wait for no library, a mistyped setting for few.
    from fundus_jax.study import settings

    config = settings.load(name, overrides)
    words = name.partition(".py:")[2].replace(",", "-") or Path(name).stem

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
