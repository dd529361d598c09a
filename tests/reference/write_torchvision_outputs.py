"""Writes torchvision_outputs.npz, which test_models.py compares our networks with.

Run it where torch, torchvision, safetensors and huggingface_hub are installed.
"""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import torchvision


def weights(name):
    file = huggingface_hub.hf_hub_download(f"timm/{name}.tv_in1k", "model.safetensors")
    return safetensors.torch.load_file(file)


def logits(model, pixels, mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)):
    inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        return model(torchvision.transforms.Normalize(mean, deviation)(inputs)).numpy()


# Odd and unequal sides show up any mistake in padding.
images = np.random.default_rng(0).integers(0, 256, (2, 75, 64, 3), np.uint8)
larger = np.random.default_rng(1).integers(0, 256, (2, 141, 110, 3), np.uint8)
outputs = {"images": images, "larger_images": larger}
for name in ("resnet18", "resnet50"):
    model = torchvision.models.get_model(name)
    model.load_state_dict(weights(name))
    outputs[f"{name}_inference"] = logits(model.eval(), images)
    outputs[f"{name}_training"] = logits(model.train(), images)

model = torchvision.models.inception_v3(aux_logits=False, init_weights=False, dropout=0)
model.load_state_dict(weights("inception_v3"))
outputs["inception_v3_inference"] = logits(model.eval(), larger, 0.5, 0.5)
outputs["inception_v3_training"] = logits(model.train(), larger, 0.5, 0.5)

model, arrays = torchvision.models.vgg16(), weights("vgg16")
for theirs, ours in {"pre_logits.fc1": 0, "pre_logits.fc2": 3, "head.fc": 6}.items():
    arrays[f"classifier.{ours}.weight"] = arrays.pop(f"{theirs}.weight").flatten(1)
    arrays[f"classifier.{ours}.bias"] = arrays.pop(f"{theirs}.bias")
model.load_state_dict(arrays)
outputs["vgg16_inference"] = logits(model.eval(), larger)
np.savez(Path(__file__).with_name("torchvision_outputs.npz"), **outputs)
