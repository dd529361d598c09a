from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

from fundus_jax.errors import InputError
from fundus_jax.models import pretrained
from fundus_jax.models.network import save_weights
from fundus_jax.models.resnet import ARCHITECTURES
from fundus_jax.study import settings
from fundus_jax.study.experiment import network

REFERENCE = np.load(Path(__file__).parent / "reference/torchvision_outputs.npz")


def imagenet_file(name):
    return pretrained.download(ARCHITECTURES[name].hub_name)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@pytest.mark.parametrize("mode", ["inference", "training"])
def test_pretrained_logits_match_pytorch(name, mode):
    weights = pretrained.imagenet_weights(network(name), imagenet_file(name))
    features = jax.jit(
        lambda weights, images: network(name).module(weights).features(images, mode == "training")
    )
    head = safetensors.numpy.load_file(imagenet_file(name))
    with jax.default_device(jax.devices("cpu")[0]):
        pooled = np.asarray(features(weights, REFERENCE["images"] / np.float32(255)))
    logits = pooled @ head["fc.weight"].T + head["fc.bias"]
    np.testing.assert_allclose(logits, REFERENCE[f"{name}_{mode}"], atol=1e-3, rtol=0)


def test_the_new_head_starts_at_zero():
    weights = pretrained.imagenet_weights(network("resnet18"), imagenet_file("resnet18"))
    assert weights.parameters["head.kernel"].shape == (512, 1)
    assert not weights.parameters["head.kernel"].any()


@pytest.mark.parametrize(("name", "other"), [("resnet18", "resnet50"), ("resnet50", "resnet18")])
def test_another_networks_weights_are_refused(name, other):
    with pytest.raises(InputError, match="another network"):
        pretrained.imagenet_weights(network(name), imagenet_file(other))


def test_saved_weights_load_unchanged(tmp_path):
    weights = network("tiny").random_weights(3)
    save_weights(weights, tmp_path / "w.safetensors", {})
    jax.tree.map(
        np.testing.assert_array_equal, network("tiny").load(tmp_path / "w.safetensors"), weights
    )


def test_every_architecture_can_be_chosen():
    assert set(settings.MODELS) == set(ARCHITECTURES)
