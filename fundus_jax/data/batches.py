"""The Grain input pipeline. It only reads and stacks; all image work is done on the device."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import grain
import numpy as np

# Grain's default buffer of 500 would hold 6 GB of batches at 512 px.
READ_OPTIONS = grain.ReadOptions(num_threads=2, prefetch_buffer_size=4)


def examples(
    records: Sequence[dict[str, Any]], numbers: Sequence[int], targets: Sequence[float]
) -> grain.MapDataset[Any]:
    """The records with these numbers, each with its target."""
    pairs = list(zip(numbers, targets, strict=True))
    return grain.MapDataset.source(pairs).map(
        lambda pair: {**records[pair[0]], "target": np.float32(pair[1])}
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Batches:
    """Every batch is full, so each step is compiled for one shape only."""

    examples: grain.MapDataset[Any]
    batch_size: int
    epoch_steps: int = 0  # 0 means one pass

    @property
    def count(self) -> int:
        return len(self.examples)

    @property
    def steps_per_epoch(self) -> int:
        return self.epoch_steps or self.steps_per_pass

    @property
    def steps_per_pass(self) -> int:
        return math.ceil(self.count / self.batch_size)

    def in_order(self, steps: int = 0) -> grain.IterDataset[Any]:
        """One pass, or so many steps. Beyond the end, batches are filled up from the start."""
        batches = self.examples.repeat().batch(self.batch_size)
        return batches[: steps or self.steps_per_pass].to_iter_dataset(READ_OPTIONS)

    def shuffled(self, seed: int, first_step: int, last_step: int) -> grain.IterDataset[Any]:
        """A stretch of the endless, reshuffled stream that belongs to `seed`."""
        # shuffle(seed=s) would use s + epoch, so that neighbouring seeds shared their orders.
        batches = self.examples.seed(seed).shuffle().repeat().batch(self.batch_size)
        return batches[first_step:last_step].to_iter_dataset(READ_OPTIONS)
