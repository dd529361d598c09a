"""Training and prediction. Every rate is in images a second."""

import collections
import functools
import statistics
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks import cohorts
from benchmarks.timing import Figures, Side, header, race, ratio, row, run, spread, study
from fundus_jax.runtime import machine
from fundus_jax.spec.crops import window_size
from fundus_jax.training.layout import worth_stacking

BATCH = 16  # the study's
CPU_BATCHES = {512: 4, 224: 8, 64: 16}
# For each pixel of input, by direct convolution: 4.09 billion multiply-adds forwards at 224 px.
OPERATIONS = {"prediction": 163e3, "training": 484e3}
# The 16 settings: seven need the whole frame.
CROPS = [
    ("none", 0),
    *(("onh", size) for size in (10, 20, 30, 40, 50, 60)),
    *(("periphery", size) for size in (1, 2.5, 5, 10, 20, 30, 40, 50, 60)),
]


def _peers(options: Namespace, **request: object) -> list[Side]:
    return [Side("pytorch", options.peer_python, mode=mode, **request) for mode in options.modes]


def _peer_titles(options: Namespace, peer: str = "PyTorch") -> list[str]:
    return [f"{peer}, {mode}" for mode in options.modes]


def _batch(size: int) -> int:
    return BATCH if machine.accelerators() else CPU_BATCHES[size]


def _model(options: Namespace) -> str:
    return "tiny" if options.tiny else "resnet50"


def _ratio_to_fastest(ours: Figures, peers: Sequence[Figures]) -> str:
    return ratio(ours, max(peers, key=statistics.median)) if peers else "no peer"


def step(options: Namespace, scratch: Path) -> None:
    header("Work", "Size", "Batch", "Ours", *_peer_titles(options), "Ratio", "Of limit")
    for job, sizes in {"training": (512, 224, 64), "prediction": (512, 224)}.items():
        for size in (64,) if options.tiny else sizes:
            request = {"job": job, "size": size, "batch": _batch(size), "model": _model(options)}
            ours, cells = _against_peers(options, **request)
            share = _share_of_limit(statistics.median(ours) * size**2 * OPERATIONS[job])
            row(job, f"{size} px", _batch(size), *cells, share)


def _against_peers(options: Namespace, **request: object) -> tuple[Figures, list[str]]:
    """Our rates, and a row's cells: each side's rate, and our ratio to the faster peer."""
    sides = [Side("ours", **request), *_peers(options, **request)]
    ours, *peers = rates = race(sides, options.rounds)
    return ours, [*map(spread, rates), _ratio_to_fastest(ours, peers)]


def networks(options: Namespace, scratch: Path) -> None:
    header("Network", "Batch", "Ours", *_peer_titles(options), "Ratio")
    batch = 25 if machine.accelerators() else _batch(224)
    for model in ("vgg16", "inception_v3"):
        _, cells = _against_peers(options, job="training", model=model, size=224, batch=batch)
        row(model, batch, *cells)


def maps(options: Namespace, scratch: Path) -> None:
    header("Map", "Size", "Ours", *_peer_titles(options, "Captum"), "Ratio")
    for size in (512, 224):
        _, cells = _against_peers(options, job="saliency", size=size, batch=_batch(size))
        row("saliency", f"{size} px", *cells)
    _, cells = _against_peers(options, job="occlusion", size=224, batch=25, windows=7)
    row("occlusion, 7 x 7", "224 px", *cells)


def _share_of_limit(operations: float) -> str:
    if machine.accelerators():
        return f"{operations / 1e12:.0f} TFLOP/s"
    limit = machine.product_speed()
    return f"{operations / limit:.0%} of {limit / 1e9:.0f} GFLOP/s"


def _records(options: Namespace, scratch: Path, size: int) -> str:
    if options.in_memory:
        return ""
    return _prepared(scratch / str(size), {"image_size": size, "data.synthetic_patients": 64})


def _prepared(workdir: Path, settings: Mapping[str, object], words: str = "glaucoma") -> str:
    from fundus_jax.data import records  # a bare machine has no TFDS

    run(study("prepare", workdir, settings, words))
    return str(records.find(workdir))


def sweep(options: Namespace, scratch: Path) -> None:
    size = 64 if options.tiny else 512
    request, records = (
        {"job": "setting", "size": size, "batch": BATCH},
        _records(options, scratch, size),
    )
    windows = collections.Counter(
        window_size(policy == "periphery", diameter, size, True) for policy, diameter in CROPS
    )

    def ours(window: int) -> Side:
        # The study's groups: three runs of each setting, stacked where that is faster.
        most = worth_stacking(BATCH, window) if machine.accelerators() else 1
        own = {"window": window, "records": records, "members": min(3 * windows[window], most)}
        return Side("ours", **request, **own, model=_model(options))

    # More models at once would outgrow a small machine's memory.
    together = list(windows) if machine.accelerators() else [size]
    figures = race([*map(ours, together), *_peers(options, **request)], options.rounds)
    rates, peers = dict(zip(together, figures, strict=False)), figures[len(together) :]
    rates |= {side: race([ours(side)], options.rounds)[0] for side in windows if side not in rates}
    header("Window", "Settings", "Ours")
    for side in windows:
        row(f"{side} px", windows[side], spread(rates[side]))

    # A whole frame is the same work under both protocols, and `paper` has nothing else.
    smaller = sum(windows[side] / statistics.median(rates[side]) for side in windows if side < size)
    sealed = [windows.total() / (windows[size] / rate + smaller) for rate in rates[size]]
    header("Protocol", "Ours", *_peer_titles(options), "Ratio")
    for name, own in {"`sealed`": sealed, "`paper`": rates[size]}.items():
        row(name, spread(own), *map(spread, peers), _ratio_to_fastest(own, peers))


def probe(options: Namespace, scratch: Path) -> None:
    """A rate is in masked pictures a second, of which a photograph has 16."""
    records, batches = "", (256,) if machine.accelerators() else (4, 16)
    if not options.in_memory:
        cohorts.photographs(96, scratch).to_csv(table := scratch / "labels.csv", index=False)
        records = _prepared(scratch / "run", {"data.path": table, "tasks": "age"}, "glaucoma,probe")
    request = {"job": "probe", "size": 28 if options.tiny else 224}
    sweeps = CROPS[-2:] if options.tiny else CROPS, CROPS[:1]
    sides = [Side("ours", **request, crops=crops, records=records) for crops in sweeps]
    sides += [side for batch in batches for side in _peers(options, **request, batch=batch)]
    every, unmasked, *peers = race(sides, options.rounds)
    titles = [f"{title}, batch {batch}" for batch in batches for title in _peer_titles(options)]
    header("Settings", "Ours", *titles, "Ratio")
    for name, rates in {"all 16": every, "unmasked": unmasked}.items():
        row(name, spread(rates), *map(spread, peers), _ratio_to_fastest(rates, peers))


def pipeline(options: Namespace, scratch: Path) -> None:
    records = functools.cache(functools.partial(_records, options, scratch))
    header("Model", "Records", "Window", "Fed from records", "Data on the device", "Ratio")
    for model, size, window in (
        ("resnet50", 512, 512),
        ("resnet50", 512, 160),
        ("resnet50", 512, 32),
        ("resnet18", 128, 128),
    ):
        request = {"model": model, "size": size, "window": window, "records": records(size)}
        sides = [
            Side("ours", job="setting", batch=BATCH, fed=fed, **request) for fed in (True, False)
        ]
        rates = race(sides, options.rounds)
        row(model, f"{size} px", f"{window} px", *map(spread, rates), ratio(*rates))

    windows = [
        window_size(True, size, 512, True) for policy, size in CROPS if policy == "periphery"
    ]
    request = {"batch": BATCH, "windows": windows, "records": records(512), "clock": "process_time"}
    sides = [Side("ours", job="feeding", kept=kept, **request) for kept in (False, True)]
    spent = [[1000 / rate for rate in rates] for rates in race(sides, options.rounds)]
    header("CPU ms to feed nine windows a step: reading records", "Windows kept", "Ratio")
    row(*map(spread, spent), ratio(*spent))


def groups(options: Namespace, scratch: Path) -> None:
    counts, sizes = ((1, 3, 9), (32, 128, 224)) if machine.accelerators() else ((1, 3), (32, 128))
    header("Size", *(f"{count} at once" for count in counts))
    for size in sizes:
        sides = [Side("ours", job="training", size=size, batch=BATCH, members=n) for n in counts]
        row(f"{size} px", *map(spread, race(sides, options.rounds)))
