"""ImageNet weights: where to get them, and how PyTorch's names and layouts become ours."""

import re
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import numpy as np

from fundus_jax.errors import InputError
from fundus_jax.models.network import Network, Weights, read_arrays

HUB_NAMES = {
    name: f"timm/{name}.tv_in1k" for name in ("resnet50", "resnet18", "vgg16", "inception_v3")
}
FILE = "model.safetensors"
# PyTorch numbers ReLU and pooling too.
VGG_LAYERS = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
# Applied in order to each of PyTorch's names.
RENAMES: tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...] = (
    # ResNet
    (r"^conv1\.weight$", "stem.kernel"),
    (r"^bn1\.", "stem.norm."),
    (r"^layer(\d)", lambda match: f"stages.{int(match[1]) - 1}"),
    (r"conv(\d)\.weight$", lambda match: f"layers.{int(match[1]) - 1}.kernel"),
    (r"bn(\d)\.", lambda match: f"layers.{int(match[1]) - 1}.norm."),
    (r"downsample\.0\.weight$", "shortcut.kernel"),
    (r"downsample\.1\.", "shortcut.norm."),
    # VGG
    *((rf"^features\.{theirs}\.", f"layers.{ours}.") for ours, theirs in enumerate(VGG_LAYERS)),
    (r"^pre_logits\.fc(\d)", lambda match: f"dense.{int(match[1]) - 1}"),
    # Inception
    (r"^(?=Conv2d)", "stem."),
    (r"^(Mixed_\w+)\.(?=branch\d)", r"\1.layers."),
    (r"^(?=Mixed)", "blocks."),
    (r"\.bn\.", ".norm."),
    # all
    (r"norm\.weight$", "norm.scale"),
    (r"(conv\.)?weight$", "kernel"),
    (r"running_", ""),
)
UNUSED = re.compile(r"^(head\.)?fc\.|num_batches_tracked$")


def download(hub_name: str) -> Path:
    """Hugging Face keeps a copy. Asking it for a newer one would stall a node with no network."""
    if isinstance(kept := huggingface_hub.try_to_load_from_cache(hub_name, FILE), str):
        return Path(kept)
    try:
        return Path(huggingface_hub.hf_hub_download(hub_name, FILE))
    except Exception as error:  # the hub's client passes on the errors of several libraries
        raise InputError(
            f"Cannot get the ImageNet weights {hub_name} ({type(error).__name__}). Run "
            "`fundus-jax fetch` on a machine that has a network and shares this home folder, or "
            f"download https://huggingface.co/{hub_name}/resolve/main/{FILE} and pass "
            "--config.model.weights=FILE, or train from scratch with "
            "--config.model.pretrained=False."
        ) from error


def imagenet_weights(network: Network, path: Path) -> Weights:
    """Everything but the 1000-class head, which gives way to one output that starts at zero."""
    heads = {
        name: head for name, head in network.shapes.parameters.items() if name.startswith("head.")
    }
    arrays = {name: np.zeros(head.shape) for name, head in heads.items()}
    for name, array in read_arrays(path).items():
        if not UNUSED.search(name):
            for pattern, replacement in RENAMES:
                name = re.sub(pattern, replacement, name)
            if array.ndim == 4:
                array = array.transpose(2, 3, 1, 0)
            is_dense = name.startswith("dense.") and array.ndim == 4
            arrays[name] = array.reshape(-1, array.shape[-1]) if is_dense else array
    return network.weights_from(arrays, path)
