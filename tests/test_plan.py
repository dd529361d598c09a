import jax
import numpy as np
import pandas as pd
import pytest
from conftest import network, planned

from fundus_jax import main
from fundus_jax.run import plan
from fundus_jax.spec import backbones, cost, settings
from fundus_jax.training import losses
from fundus_jax.training.ensemble import Ensemble
from fundus_jax.training.step import Learner, initial_state, train_step


@pytest.mark.parametrize(
    ("words", "models"), [("glaucoma", 48), ("vcdr", 16), ("all", 64), ("all,quick", 32)]
)
def test_plan_lists_the_papers_models_and_trains_nothing(tmp_path, words, models):
    main.run(
        [
            "",
            "plan",
            f"--config=configs/roar.py:{words}",
            f"--workdir={tmp_path}",
            "--config.data.synthetic_patients=10",
        ]
    )
    table, controls = (
        pd.read_csv(tmp_path / "plan.csv").query(f"mode == '{mode}'")
        for mode in ("retrain", "mask_only")
    )
    assert len(controls) == 16 * len(table.drop_duplicates(["task", "fold"]))
    assert len(table) == table.model.nunique() == models
    assert table.groupby("policy").diameter.unique().map(list).to_dict() == {
        "none": [0],
        "onh": [10, 20, 30, 40, 50, 60],
        "periphery": [1, 2.5, 5, 10, 20, 30, 40, 50, 60],
    }
    assert not (tmp_path / "models").exists()


def test_with_data_the_settings_are_the_papers():
    config = settings.load("configs/roar.py:glaucoma", {"data.path": "labels.csv"})
    assert (config.model.name, config.model.pretrained, config.image_size) == (
        "resnet50",
        True,
        512,
    )
    assert (
        config.train.learning_rate,
        config.train.plateau_factor,
        config.train.plateau_epochs,
    ) == (1e-4, 0.75, 10)
    assert (config.protocol, config.bootstrap.resamples) == ("sealed", 5000)


def test_the_demo_size_yields_to_what_the_user_sets():
    assert settings.load("configs/roar.py:glaucoma", {}).model.name == "tiny"
    config = settings.load(
        "configs/roar.py:glaucoma", {"image_size": "512", "model.name": "resnet50"}
    )
    assert (config.image_size, config.model.name, config.model.pretrained) == (
        512,
        "resnet50",
        True,
    )
    assert settings.load("configs/roar.py:glaucoma,quick", {}).model.pretrained


@pytest.mark.parametrize(
    ("text", "value"),
    [("(10, 2.5)", (10, 2.5)), ("10,20", (10, 20)), ("[30]", (30,)), ("()", ()), ("", ())],
)
def test_diameters_as_people_type_them(text, value):
    assert settings.load("configs/roar.py", {"sweep.onh": text}).sweep.onh == value


def test_a_setting_may_follow_its_name_after_a_space():
    _, given = main.parse_command_line(
        ["", "--config.model.pretrained", "false", "--config", "roar.py:vcdr,quick"]
    )
    assert main._request(given)[0].config.model.pretrained is False


@pytest.mark.parametrize(
    ("words", "sizes"),
    [("vcdr", [32, 32, 32, 64, 128, 160, 224, 256, 320]), ("vcdr,paper", [512] * 9)],
)
def test_only_sealed_periphery_members_get_windows(words, sizes):
    study = planned(f"roar.py:{words}")
    table = plan.plan_table(study, dict.fromkeys(study.tasks, 100), "a")
    assert table.input_size.tolist() == [512] * 7 + sizes + [8] * 16


@pytest.mark.parametrize(
    "name",
    [
        *("resnet50", "resnet18", "tiny"),
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("vgg16", "inception_v3")),
    ],
)
@pytest.mark.studies
def test_costs_are_close_to_xlas_count(name):
    learner = Learner(
        network(name), lambda image, *_: (image, image[0, 0, 0]), losses.cross_entropy
    )
    state = jax.eval_shape(
        lambda weights: initial_state(weights, None, 0, 1e-4, 1), network(name).shapes
    )
    images = jax.ShapeDtypeStruct((16, 512, 512, 3), np.float32)
    step = (
        Ensemble(1)
        .lift(lambda *given: train_step(*given)[:2], learner, donate=True)
        .lower(state, images, 0)
        .compile()
    )
    parameters = sum(array.size for array in network(name).shapes.parameters.values())
    scratch = step.memory_analysis().temp_size_in_bytes / (16 * 512**2)
    assumed = backbones.load(name).cost
    np.testing.assert_allclose(
        (assumed.parameters, assumed.bytes_per_pixel), (parameters, scratch), rtol=0.25
    )


def test_plan_scales_the_step_that_an_earlier_run_timed():
    study = planned(
        "roar.py:vcdr", sweep__onh="()", sweep__periphery=50, train__epochs=100, controls=False
    )
    cost.remember(study.members[0], 60.0)
    frame, window = plan.plan_table(study, dict.fromkeys(study.tasks, 160), "a").minutes
    # An epoch is 7 steps of a minute, and one batch of validation.
    assert frame == pytest.approx(730, rel=0.02)
    assert window == pytest.approx(frame / 4, rel=0.05)
    assert not cost.timings(planned("roar.py:vcdr", train__batch_size=8).members[0])


def test_training_times_the_machine(study, rows, capsys):
    study(rows, "plan")
    assert "roughly" in capsys.readouterr().out
    study(rows, "train")
    study(rows, "plan", workdir="another")
    assert "as timed in an earlier run" in capsys.readouterr().out


def test_an_unwritable_cache_stops_nothing(study, rows, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FUNDUS_JAX_CACHE", str(tmp_path / "file"))
    assert (study(rows, "train") / "models/glaucoma-none-seed0/weights.safetensors").exists()
