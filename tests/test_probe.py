"""Frozen backbones: the transformer, its dropped patches, the heads, and a whole study."""

import dataclasses
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from conftest import planned
from sklearn.linear_model import Ridge
from test_views import SIZE, record

from fundus_jax import main
from fundus_jax.api import open_run
from fundus_jax.errors import InputError
from fundus_jax.models import pretrained
from fundus_jax.models.network import network
from fundus_jax.runtime import devices
from fundus_jax.spec import backbones
from fundus_jax.training import extraction, features, learners, probe, ridge

REFERENCE = Path(__file__).parent / "reference/timm_outputs.npz"


@pytest.fixture(scope="module")
def small_vit(tmp_path_factory):
    """In timm's layout, with the left-overs of a masked autoencoder, as RETFound has."""
    shapes = {
        "cls_token": (1, 1, 64),
        "pos_embed": (1, 17, 64),
        "mask_token": (1, 1, 8),
        "decoder_embed.weight": (8, 64),
    }
    layers = {"patch_embed.proj": (64, 3, 8, 8), "norm": (64,)}
    for block in range(2):
        own = {
            "norm1": (64,),
            "norm2": (64,),
            "attn.qkv": (192, 64),
            "attn.proj": (64, 64),
            "mlp.fc1": (96, 64),
            "mlp.fc2": (64, 96),
        }
        layers |= {f"blocks.{block}.{name}": shape for name, shape in own.items()}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    random = np.random.default_rng(0)
    arrays = {
        name: np.float32(random.normal("norm" in name and "weight" in name, 0.1, shape))
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(
        arrays, file := tmp_path_factory.mktemp("vit") / "retinal.safetensors"
    )
    return str(file)


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setattr(devices, "has_bfloat16", lambda: False)


@pytest.mark.parametrize(
    "name",
    [
        "dinov2_small",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("dinov2_base", "registers")),
    ],
)
def test_features_match_timms(name):
    hubs = {"registers": "timm/vit_small_patch14_reg4_dinov2.lvd142m"}
    backbone = backbones.load(str(pretrained.download(hubs[name])) if name in hubs else name)
    images = np.random.default_rng(0).uniform(0.01, 1, (1, 224, 224, 3)).astype(np.float32)
    found = jax.jit(lambda weights: network(backbone).module(weights).features(images, False))
    np.testing.assert_allclose(
        found(pretrained.load(backbone)), np.load(REFERENCE)[name], atol=1e-3, rtol=0
    )


def members_of(vit):
    sweep = {"sweep__onh": 50, "sweep__periphery": "10,40", "sweep__sector": "keep:nasal:20-60"}
    return planned("roar.py:glaucoma,probe", model__name=vit, image_size=SIZE, **sweep).members[:5]


def stacked(*records):
    return jax.tree.map(lambda *rows: np.stack(rows), *({**one, "eye": 1} for one in records))


@pytest.mark.studies
def test_dropping_patches_equals_masking_them(small_vit, in_float32):
    batch = stacked(*(record((x, 50)) for x in (20, 48, 80)))
    for member in members_of(small_vit):
        learner, weights = (
            learners.learner_of(member),
            learners.frozen_weights(member.backbone, "transfer"),
        )
        masked = extraction._compiled(extraction._of_pictures)(
            learner, weights, batch, learners.variants_of(member.view)[0]
        )
        np.testing.assert_allclose(
            extraction.extract(member, batch),
            masked - masked.mean(axis=1, keepdims=True),
            atol=1e-4,
        )


def test_neither_a_hidden_pixel_nor_a_circles_place_changes_a_feature(small_vit):
    _, onh, _, periphery, _ = members_of(small_vit)
    one = record((48, 48))
    inside = np.hypot(*np.indices((SIZE, SIZE)) - 48)[..., None] < 0.24 * SIZE
    for member, changed in {
        onh: one | {"image": np.where(inside, 255 - one["image"], one["image"])},
        periphery: record((43, 51)) | {"image": np.roll(one["image"] * inside, (3, -5), (0, 1))},
    }.items():
        np.testing.assert_array_equal(
            *(extraction.extract(member, stacked(own)) for own in (one, changed))
        )


@pytest.mark.parametrize("count", [40, 200])  # fewer rows than features, and more
def test_the_heads_equal_scikit_learns_with_blocks_left_out(count):
    random = np.random.default_rng(0)
    inputs = np.float32(random.normal(size=(count + 9, 60)) * random.uniform(1, 5, 60))
    targets = np.float32(inputs[:, :5].sum(axis=1) + random.normal(0, 5, len(inputs)))
    blocks = ridge.in_blocks([np.arange(count).reshape(-1, 2)])
    kernel, bias, left_out = (part[0] for part in ridge.fit(inputs, targets[None], blocks))
    scaled = (inputs - inputs[:count].mean(axis=0)) / inputs[:count].std(axis=0)
    centred, rows = targets - targets[:count].mean(), [one[one >= 0] for one in blocks[0]]

    def fitted(penalty, without=()):
        kept = np.setdiff1d(np.arange(count), without)
        return (
            Ridge(penalty * count, fit_intercept=False)
            .fit(scaled[kept], centred[kept])
            .predict(scaled)
        )

    outputs = [
        np.hstack([fitted(penalty, own)[own] for own in rows]) for penalty in ridge.PENALTIES
    ]
    best = np.argmin(((outputs - centred[:count]) ** 2).sum(axis=1))
    np.testing.assert_allclose(
        left_out[blocks[0] >= 0] - targets[:count].mean(), outputs[best], atol=0.01
    )
    np.testing.assert_allclose(
        inputs @ kernel + bias - targets[:count].mean(), fitted(ridge.PENALTIES[best]), atol=0.01
    )


def test_calibration_finds_the_logit_and_never_reverses_a_ranking():
    outputs = (random := np.random.default_rng(0)).normal(0.3, 0.2, 20_000)
    labels = 1.0 * (random.logistic(size=20_000) < 8 * outputs - 4)
    np.testing.assert_allclose(probe.calibration(outputs, labels), (8, -4), rtol=0.05)
    assert probe.calibration(-outputs, labels)[0] > 0


@pytest.mark.studies
def test_a_whole_probe_resumes_and_serves_a_later_task(
    study, rows, small_vit, tmp_path, monkeypatch
):
    given = {
        "model.name": small_vit,
        "model.pretrained": True,
        "image_size": 48,
        "sweep.periphery": "30",
        "saliency": True,
    }
    monkeypatch.setattr(features, "PART", 25)
    for job in (1, 2):
        workdir = study(rows, f"--job={job}/2", words="glaucoma,probe", settings=given)
    run = open_run(study(rows, words="glaucoma,probe", settings=given))
    tested = run.predictions.query("split == 'test'")
    assert tested.groupby(["mode", "policy"]).image.nunique().tolist() == [60] * 5
    assert run.metrics.query("metric == 'auc' and mode == 'retrain'").value.max() > 0.8
    assert list(run.maps) == ["glaucoma-none-trained"]

    files = sorted(workdir.glob("records/*/*/features/*/*.npy"))
    files[0].unlink()
    shutil.rmtree(workdir / "models/glaucoma-onh30-seed2")
    times = [file.stat().st_mtime_ns for file in files[1:]]
    main.run(["", "evaluate", f"--workdir={workdir}", "--config.tasks=glaucoma,vcdr"])
    assert len(files) == 9 and times == [file.stat().st_mtime_ns for file in files[1:]]
    again = open_run(workdir).predictions
    pd.testing.assert_frame_equal(
        again.query("task == 'glaucoma'"), run.predictions, check_dtype=False
    )

    photos, output = Path(rows.image[0]).parent, tmp_path / "new.csv"
    main.run(["", "predict", f"--workdir={workdir}", f"--photos={photos}", f"--output={output}"])
    scores = pd.read_csv(output).set_index(["task", "image"])
    for name in ("glaucoma-none-seed3", "vcdr-none-seed0"):
        own = again.query("model == @name and mode == 'retrain'")
        found = scores[name][own.task.iloc[0]][own.image.map(lambda image: Path(image).name)]
        np.testing.assert_allclose(found, own.prediction, atol=0.01)
    inputs, maps = run.load("glaucoma-onh30-seed0").saliency(run.photos[:2])
    assert maps.any() and not maps[inputs.max(axis=-1) == 0].any()


@pytest.mark.studies
def test_the_one_trainer_fine_tunes_a_transformer_and_freezes_a_resnet(study, rows, small_vit):
    given = {
        "model.name": small_vit,
        "model.pretrained": True,
        "sweep.onh": "()",
        "train.epochs": 4,
    }
    run = open_run(study(rows, "train", settings=given))
    before, after = (
        pretrained.load(backbones.load(small_vit)),
        run.load("glaucoma-none-seed0").weights,
    )
    assert all((before.parameters[name] != array).any() for name, array in after.parameters.items())
    frozen = open_run(study(rows, "evaluate", workdir="frozen", settings={"model.frozen": True}))
    assert len(frozen.members) == 10 and frozen.metrics.query("metric == 'auc'").value.max() > 0.7


def test_a_file_of_another_network_is_refused():
    resnet = pretrained.weights_file(backbones.load("resnet18"))
    with pytest.raises(InputError, match="as a vision transformer"):
        backbones.load(str(resnet))
    with pytest.raises(InputError, match="another network"):
        pretrained.load(dataclasses.replace(backbones.load("dinov2_small"), weights=str(resnet)))
