"""Run folders that released versions wrote. Add an archive for each new format, and change none.

Each holds drawn photographs, and a run with one finished member and one stopped at its third step.
Its predictions.csv is from an unbroken run of both.
"""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from fundus_jax import main
from fundus_jax.api import open_run
from fundus_jax.errors import InputError
from fundus_jax.models.network import read_arrays
from fundus_jax.run import migrations
from fundus_jax.run.folder import RunFolder
from fundus_jax.training import checkpoints

STORED = Path(__file__).parent / "stored"
ARCHIVES = sorted(STORED.glob("*.tar.xz"))
# The others stand for these in `make test`.
LONGER = {"with_reports", "with_sealed_checkpoints", "with_packed_checkpoints"}


def case(archive):
    name = archive.name.removesuffix(".tar.xz")
    return pytest.param(archive, id=name, marks=[pytest.mark.studies] * (name in LONGER))


@pytest.fixture(params=list(map(case, ARCHIVES)))
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return pd.read_csv(tmp_path / "run/predictions.csv")


def test_a_stored_run_scores_photographs_and_resumes(stored, study, tmp_path, capsys):
    unmasked = stored.query("policy == 'none'").set_index("image").prediction
    run = open_run(tmp_path / "run")
    scores = run.load("glaucoma-none-seed0").predict(run.photos).set_index("image").prediction
    np.testing.assert_allclose(scores[unmasked.index], unmasked, atol=1e-4)

    places = {"workdir": "run", "photos": "photos", "output": "new.csv"}
    main.run(["", "predict", *(f"--{flag}={tmp_path / name}" for flag, name in places.items())])
    scores = pd.read_csv(tmp_path / "new.csv").set_index("image").prediction
    np.testing.assert_allclose(scores[unmasked.index], unmasked, atol=0.01)  # discs are found anew

    study(tmp_path / "photos/synthetic.csv", "evaluate")
    assert "Resuming glaucoma-onh30-seed0 at step 3 of 4" in capsys.readouterr().out
    now = pd.read_csv(tmp_path / "run/predictions.csv")
    pd.testing.assert_frame_equal(now[stored.columns], stored, atol=1e-3)


@pytest.mark.parametrize("stored", [STORED / "with_many_arrays.tar.xz"], indirect=True)
def test_the_upgrade_does_not_seal_a_damaged_checkpoint(stored, tmp_path):
    member = tmp_path / "run/models/glaucoma-onh30-seed0"
    next(member.glob("checkpoints/3/default/ocdbt.process_0/d/*")).write_bytes(b"damaged")
    migrations.upgrade(RunFolder(tmp_path / "run"), None)
    assert checkpoints.resume_steps([member]) == [0]


def test_weights_of_a_later_format_are_refused(tmp_path):
    safetensors.numpy.save_file({}, tmp_path / "later", {"format_version": "2"})
    with pytest.raises(InputError, match="newer fundus_jax"):
        read_arrays(tmp_path / "later")
