"""Writes torchvision_outputs.npz, which test_models.py compares our networks with.

Run it where torch, torchvision, safetensors and huggingface_hub are installed.
"""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import torchvision

# Odd and unequal sides show up any mistake in padding.
images = np.random.default_rng(0).integers(0, 256, (2, 75, 64, 3), np.uint8)
normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
inputs = normalise(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)
outputs = {"images": images}
for name in ("resnet18", "resnet50"):
    model = torchvision.models.get_model(name)
    file = huggingface_hub.hf_hub_download(f"timm/{name}.tv_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(file))
    with torch.no_grad():
        outputs[f"{name}_inference"] = model.eval()(inputs).numpy()
        outputs[f"{name}_training"] = model.train()(inputs).numpy()
np.savez(Path(__file__).with_name("torchvision_outputs.npz"), **outputs)
