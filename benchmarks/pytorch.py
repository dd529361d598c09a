"""The peer: torchvision's networks, channels-last, fused Adam, and bfloat16 on a GPU."""

import itertools
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch._inductor.config
import torchvision
from torch.nn import functional

from benchmarks import timing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
torch.backends.cudnn.benchmark = True
Batch = tuple[torch.Tensor, torch.Tensor]


# Like ours, without dropout or an auxiliary head.
OPTIONS = {
    "resnet50": {},
    "vgg16": {"dropout": 0},
    "inception_v3": {"dropout": 0, "aux_logits": False, "init_weights": False},
}


def model_and_loss(
    compiled: bool, view: Callable, name: str = "resnet50"
) -> tuple[torch.nn.Module, Callable]:
    model = torchvision.models.get_model(name, num_classes=1, **OPTIONS[name])
    model = model.to(DEVICE, memory_format=torch.channels_last)

    def loss(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        images = view(images).contiguous(memory_format=torch.channels_last)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            return functional.binary_cross_entropy_with_logits(model(images)[:, 0], labels)

    mode = "reduce-overhead" if DEVICE == "cuda" else "default"  # CUDA graphs
    return model, torch.compile(loss, mode=mode) if compiled else loss


def inputs(size: int, batch: int) -> Batch:
    images = torch.rand(batch, size, size, 3, device=DEVICE).permute(0, 3, 1, 2)
    return images, torch.arange(batch, device=DEVICE) % 2.0


def stepping(
    compiled: bool, view: Callable, batches: Iterator[Batch], name: str = "resnet50"
) -> Callable[[], float]:
    model, loss = model_and_loss(compiled, view, name)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    batch = next(batches)

    def work() -> float:
        nonlocal batch
        optimizer.zero_grad()
        (value := loss(*batch)).backward()
        optimizer.step()
        batch = next(batches)
        value.item()
        return len(batch[1])

    return work


def training(size: int, batch: int, compiled: bool, model: str = "resnet50") -> Callable[[], float]:
    return stepping(compiled, lambda images: images, itertools.repeat(inputs(size, batch)), model)


def prediction(size: int, batch: int, compiled: bool) -> Callable[[], float]:
    torch._inductor.config.freezing = True  # folds normalisation into prepacked kernels
    model, loss = model_and_loss(compiled, lambda images: images)
    model.eval()
    given = inputs(size, batch)

    @torch.no_grad()
    def work() -> float:
        loss(*given).item()
        return batch

    return work


def saliency(size: int, batch: int, compiled: bool) -> Callable[[], float]:
    """Captum's, on frozen weights, so that only the input's gradient is computed."""
    import captum.attr

    model, _ = model_and_loss(False, lambda images: images)
    model.eval().requires_grad_(False)
    method = captum.attr.Saliency(torch.compile(model) if compiled else model)
    images = inputs(size, batch)[0].requires_grad_()

    def work() -> float:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            return len(method.attribute(images, target=0).amax(dim=1).cpu())

    return work


def occlusion(size: int, batch: int, windows: int, compiled: bool) -> Callable[[], float]:
    import captum.attr

    torch._inductor.config.freezing = True
    model = model_and_loss(False, lambda images: images)[0].eval()
    network = torch.compile(model, dynamic=False) if compiled else model
    method = captum.attr.Occlusion(
        lambda x: network(x.contiguous(memory_format=torch.channels_last))
    )
    image, step = inputs(size, 1)[0], size // (windows + 1)
    shapes = {"sliding_window_shapes": (3, 2 * step, 2 * step), "strides": (3, step, step)}

    @torch.no_grad()
    def work() -> float:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            return len(
                method.attribute(image, **shapes, target=0, perturbations_per_eval=batch).cpu()
            )

    return work


def setting(size: int, batch: int, compiled: bool) -> Callable[[], float]:
    """A published member. Its frames are stored raw, with their illumination already corrected."""
    frames = np.memmap(tempfile.TemporaryFile(), np.uint8, shape=(4 * batch, size, size, 3))  # noqa: SIM115
    frames[:] = np.random.default_rng().integers(256, size=frames.shape, dtype=np.uint8)
    labels = torch.arange(len(frames)) % 2.0
    photographs = torch.utils.data.TensorDataset(torch.from_numpy(frames), labels)
    loader = torch.utils.data.DataLoader(
        photographs,
        batch,
        sampler=torch.utils.data.RandomSampler(photographs, num_samples=10**9),
        num_workers=4 if DEVICE == "cuda" else 0,
        pin_memory=DEVICE == "cuda",
    )
    batches = (tuple(part.to(DEVICE, non_blocking=True) for part in pair) for pair in loader)
    return stepping(compiled, mask_and_augment, batches)


def mask_and_augment(frames: torch.Tensor) -> torch.Tensor:
    """The work of fundus_jax.views.augmentation, for a whole batch on the device."""
    batch, size = frames.shape[:2]
    axis = torch.linspace(-0.5, 0.5, size, device=DEVICE)
    visible = (axis[:, None] ** 2 + axis**2 < 0.3**2).expand(batch, 1, size, size)
    layers = torch.cat([frames.permute(0, 3, 1, 2) * (visible / 255), visible], dim=1)

    shift, x, y, mirror = 2 * torch.rand(4, batch, 1, 1, 1, device=DEVICE) - 1
    bumps = torch.exp(-(((axis[:, None] - torch.linspace(-1, 1, 9, device=DEVICE)) / 0.25) ** 2))
    field = bumps @ (0.008 * torch.randn(2, batch, 9, 9, device=DEVICE)) @ bumps.T
    places = torch.stack([(axis + field[0]) * mirror[:, 0].sign(), axis[:, None] + field[1]], -1)
    layers = functional.grid_sample(layers, 2 * places, align_corners=True)

    images = (layers[:, :3] + 0.1 * shift * layers[:, 3:]).clamp(0, 1)
    cutout = ((axis - x / 2).abs() < 0.075) & ((axis[:, None] - y / 2).abs() < 0.075)
    return (images.masked_fill(cutout, 0) - 0.45) / 0.225


if __name__ == "__main__":
    timing.serve(
        {job.__name__: job for job in (training, prediction, saliency, occlusion, setting)}
    )
