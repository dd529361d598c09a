"""ResNet-50's training step and prediction against PyTorch's, on whatever device is here.

    python -m benchmarks.step --torch_python=PYTHON_WITH_TORCHVISION

It needs no network and no data: inputs are generated and weights are random. Each side runs in
its own process, in turn, with the same allocator settings. Neither loads nor augments.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

from fundus_jax import process

SHAPES = {512: 4, 224: 8, 64: 16}  # pixels: batch size on a CPU. A GPU takes four times as many.
Work = dict[str, Callable[[], object]]


def inputs(size: int, on_cpu: bool) -> tuple[np.ndarray, np.ndarray]:
    random, batch = np.random.default_rng(), SHAPES[size] * (1 if on_cpu else 4)
    return random.random((batch, size, size, 3), np.float32), np.arange(batch, dtype=np.float32) % 2


def our_work(size: int) -> tuple[Work, int]:
    import jax

    from fundus_jax.models.network import Network
    from fundus_jax.models.resnet import ARCHITECTURES, ResNet
    from fundus_jax.training import losses, step
    from fundus_jax.training.ensemble import Ensemble

    network = Network(lambda rngs: ResNet(ARCHITECTURES["resnet50"], rngs))
    learner = step.Learner(
        network, lambda record, *_: (record["x"], record["y"]), losses.cross_entropy
    )
    ensemble = Ensemble(1)
    state = ensemble.stack([step.initial_state(network.random_weights(0), None, 0, 1e-4, 1)])
    images, labels = inputs(size, jax.default_backend() == "cpu")
    batch = jax.device_put({"x": images, "y": labels})

    def train() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(
            ensemble.lift(step.train_step, learner, donate=True)(state, batch, 0)
        )

    def predict() -> None:
        jax.block_until_ready(
            ensemble.lift(step.predict_step, learner)((state.weights, None), batch)
        )

    return {"training": train, "prediction": predict}, len(images)


def pytorch_work(size: int, compiled: bool) -> tuple[Work, int]:
    import torch
    import torchvision

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.resnet50(num_classes=1).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    forward = torch.compile(model) if compiled else model
    images, labels = (torch.from_numpy(array).to(device) for array in inputs(size, device == "cpu"))
    images = images.permute(0, 3, 1, 2)

    def loss() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            return torch.nn.functional.binary_cross_entropy_with_logits(
                forward(images)[:, 0], labels
            )

    def train() -> float:
        model.train()
        optimizer.zero_grad()
        (value := loss()).backward()
        optimizer.step()
        return value.item()

    def predict() -> float:
        model.eval()
        with torch.no_grad():
            return loss().item()

    return {"training": train, "prediction": predict}, len(images)


def images_per_second(side: str, size: int, repeats: int) -> dict[str, list[float]]:
    work, batch = our_work(size) if side == "ours" else pytorch_work(size, side == "compiled")
    rates: dict[str, list[float]] = {name: [] for name in work}
    for name, run in work.items():
        for _ in range(2):  # compiling, and growing the heap
            run()
        for _ in range(repeats):
            start = time.perf_counter()
            run()
            rates[name].append(batch / (time.perf_counter() - start))
    return rates


def compare(torch_python: str, peers: list[str], repeats: int) -> None:
    print(f"| Work | Size | Ours | {' | '.join(f'PyTorch {peer}' for peer in peers)} | Ratio |")
    print("|---" * (4 + len(peers)) + "|")
    for size in SHAPES:
        rates = {}
        for side, python in {"ours": sys.executable, **dict.fromkeys(peers, torch_python)}.items():
            flags = [f"--side={side}", f"--size={size}", f"--repeats={repeats}"]
            rates[side] = json.loads(
                subprocess.check_output([python, "-m", "benchmarks.step", *flags])
            )
        for work in rates["ours"]:
            runs = [side[work] for side in rates.values()]
            ours, *theirs = map(statistics.median, runs)
            cells = [
                f"{statistics.median(run):.3g} ({min(run):.3g} to {max(run):.3g})" for run in runs
            ]
            print(
                f"| {work} | {size} px | {' | '.join(cells)} | {ours / max(theirs):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch_python", default=sys.executable)
    parser.add_argument("--peers", nargs="+", default=["eager", "compiled"])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--side", help=argparse.SUPPRESS)
    parser.add_argument("--size", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with process.command_line():
        process.keep_heap()
        if arguments.side:
            print(json.dumps(images_per_second(arguments.side, arguments.size, arguments.repeats)))
        else:
            compare(arguments.torch_python, arguments.peers, arguments.repeats)
