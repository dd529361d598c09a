import jax
import numpy as np
import pandas as pd
import pytest

from fundus_jax import main
from fundus_jax.study import plan, settings
from fundus_jax.study.experiment import network
from fundus_jax.training import losses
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
    table = pd.read_csv(tmp_path / "plan.csv")
    assert len(table) == table.model.nunique() == models
    assert table.groupby("policy").diameter.unique().map(list).to_dict() == {
        "none": [0],
        "onh": [10, 20, 30, 40, 50, 60],
        "periphery": [1, 2.5, 5, 10, 20, 30, 40, 50, 60],
    }
    assert set(table["mode"]) == {"retrain"}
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
    _, name, overrides, _ = main.parse_command_line(
        ["", "--config.model.pretrained", "false", "--config", "roar.py:vcdr,quick"]
    )
    assert settings.load(name, overrides).model.pretrained is False


@pytest.mark.parametrize(
    ("words", "sizes"),
    [("vcdr", [32, 32, 32, 64, 128, 160, 224, 256, 320]), ("vcdr,paper", [512] * 9)],
)
def test_only_sealed_periphery_members_get_windows(words, sizes):
    table = plan.plan_table(
        settings.load(f"configs/roar.py:{words}", {"data.path": "a"}), {"vcdr": 100}
    )
    assert table.input_size.tolist() == [512] * 7 + sizes


@pytest.mark.parametrize("name", settings.MODELS)
def test_costs_are_close_to_xlas_count(name):
    learner = Learner(
        network(name), lambda image, *_: (image, image[0, 0, 0]), losses.cross_entropy
    )
    state = jax.eval_shape(
        lambda weights: initial_state(weights, None, 0, 1e-4, 1), network(name).shapes
    )
    images = jax.ShapeDtypeStruct((16, 512, 512, 3), np.float32)
    step = jax.jit(train_step, static_argnums=0, donate_argnums=1).lower(learner, state, images, 0)
    pixels = 16 * 512**2
    parameters = sum(array.size for array in network(name).shapes.parameters.values())
    counted = (
        parameters,
        step.cost_analysis()["flops"] / pixels,
        step.compile().memory_analysis().temp_size_in_bytes / pixels,
    )
    np.testing.assert_allclose(plan.COSTS[name], counted, rtol=0.25)
