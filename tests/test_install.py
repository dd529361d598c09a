"""The last commit, installed as a user would, and run from an empty folder."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

pytestmark = pytest.mark.install

ROOT = Path(__file__).parents[1]
SHRUNK = ["sweep.onh=30", "sweep.periphery=30", "sweep.seeds=1", "data.synthetic_patients=30"]


def run(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(words, cwd=cwd, env=environment, text=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_study_and_scores_photographs(tmp_path, source):
    uv, python = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv/bin/python"
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":  # by way of a source archive, which must hold all that it takes
        run("git", "clone", "--quiet", ROOT, "clone", cwd=tmp_path)
        run(*uv, "build", "clone", "--out-dir=dist", cwd=tmp_path)
        (package,) = tmp_path.glob("dist/*.whl")
    run(*uv, "venv", f"--python={sys.executable}", "venv", cwd=tmp_path)
    run(*uv, "pip", "install", f"--python={python}", package, cwd=tmp_path)

    (empty := tmp_path / "empty").mkdir()
    listing = "import importlib.metadata as m; print(*{f.parts[0] for f in m.files('fundus-jax')})"
    names = run(python, "-c", listing, cwd=empty).split()
    assert {name for name in names if not name.endswith(".dist-info")} == {"fundus_jax", ".."}
    assert not {"torch", "tensorflow"} & {path.name for path in tmp_path.glob("venv/lib/*/*/*")}

    program, workdir = python.with_name("fundus-jax"), empty / "runs/synthetic-glaucoma"
    settings = (f"--config.{setting}" for setting in SHRUNK)
    run(program, "--config=configs/roar.py:glaucoma", *settings, cwd=empty)
    assert (workdir / "report.html").exists()
    places = f"--workdir={workdir}", f"--photos={workdir}/synthetic", "--output=new.csv"
    run(program, "predict", *places, cwd=empty)
    assert pd.read_csv(empty / "new.csv").prediction.count() == 60
