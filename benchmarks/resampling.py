"""5,000 resamples of a study's AUCs: 16 retrained settings and 15 occluded ones."""

import json
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import scipy.stats

from benchmarks.timing import header, ratio, row, spread

AUCS, RESAMPLES = 31, 5000
PATIENTS = 723  # in the paper's test set


def cases(patients: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng()
    labels = (random.random(patients) < 0.4).astype(float)
    return labels, labels + random.normal(size=(AUCS, patients))


def ours(patients: int) -> list[float]:
    """The seconds of a process's first call, which compiles, and of its second."""
    from fundus_jax.stats import kernels
    from fundus_jax.stats.bootstrap import bootstrap

    labels, predictions = cases(patients)
    seconds = []
    for scores in (predictions, predictions + np.random.default_rng().normal(size=patients)):
        start = time.perf_counter()
        bootstrap(kernels.classification, labels, scores, np.arange(patients), RESAMPLES, 0)
        seconds.append(time.perf_counter() - start)
    return seconds


def ours_afresh(patients: int) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.resampling", str(patients)]
    return json.loads(subprocess.check_output(command))


def peer(patients: int) -> float:
    def auc(labels: np.ndarray, scores: np.ndarray, axis: int) -> np.ndarray:
        positives = labels.sum(axis)
        ranks = (scipy.stats.rankdata(scores, axis=axis) * labels).sum(axis)
        return (ranks - positives * (positives + 1) / 2) / (positives * (patients - positives))

    labels, scores = cases(patients)
    settings = {"paired": True, "vectorized": True, "method": "percentile", "batch": 250}
    start = time.perf_counter()
    for model in scores:
        scipy.stats.bootstrap((labels, model), auc, n_resamples=RESAMPLES, **settings)
    return time.perf_counter() - start


def compare(options: Namespace, scratch: Path) -> None:
    rounds = [(peer(PATIENTS), *ours_afresh(PATIENTS)) for _ in range(min(options.rounds, 3))]
    theirs, cold, warm = zip(*rounds, strict=True)
    header("SciPy, s", "Ours cold, s", "Ratio", "Ours warm, s", "Ratio")
    row(spread(theirs), spread(cold), ratio(theirs, cold), spread(warm), ratio(theirs, warm))


if __name__ == "__main__":
    print(json.dumps(ours(int(sys.argv[1]))))
