"""How many members train at once, and over how many devices each one's batch is split."""

import dataclasses
import math
import sys
from collections.abc import Sequence

import jax

from fundus_jax.errors import InputError

USABLE = 0.8  # of a device's memory
STACKED_PIXELS = 16 * 128**2  # in a batch; from the compiler's counts, for runs too short to time
MOST_STACKED = 9  # their checkpoints are written within a pre-emption's 30 seconds


@dataclasses.dataclass(frozen=True)
class Layout:
    devices: Sequence[jax.Device]
    batch_size: int
    activation_bytes: float  # of one member's whole batch
    state_bytes: float  # of one member, on each of its devices
    members_per_device: int = 0  # 0 leaves the choice to this class
    devices_per_member: int = 0  # likewise
    most_per_device: int = sys.maxsize  # for that choice
    reserved_bytes: float = 0  # on each device, for the records

    def group_size(self) -> int:
        """As many as fit."""
        parts = self._fewest_parts()
        return (self.members_per_device or max(1, self._room(parts))) * (len(self.devices) // parts)

    def sharing(self, members: int) -> int:
        """How many of so many would be on one device, were there no `most_per_device`."""
        parts = self._fewest_parts()
        room = dataclasses.replace(self, most_per_device=sys.maxsize)._room(parts)
        return min(room, math.ceil(members / (len(self.devices) // parts)))

    def batch_parts(self, members: int) -> int:
        """Splitting costs communication, so it only serves devices that would idle or overflow."""
        idle = [parts for parts in self._splits() if members * parts <= len(self.devices)]
        return self.devices_per_member or max([self._fewest_parts(), *idle])

    def _fewest_parts(self) -> int:
        splits = self._splits()
        if self.devices_per_member not in (0, *splits):
            raise InputError(
                f"train.devices_per_member is {self.devices_per_member}, but {len(self.devices)} "
                f"devices can split a batch of {self.batch_size} only into {splits} equal parts."
            )
        return self.devices_per_member or next(filter(self._room, splits), splits[-1])

    def _splits(self) -> list[int]:
        """Into equal parts. Over several hosts they use every device, to leave no host out."""
        count, is_one_host = (
            len(self.devices),
            len({one.process_index for one in self.devices}) == 1,
        )
        return [
            parts
            for parts in range(1, count + 1)
            if self.batch_size % parts == 0 and (is_one_host or count % parts == 0)
        ]

    def _room(self, parts: int) -> int:
        """For how many members a device has memory."""
        if not device_memory():
            return 1  # on a CPU, one member keeps all cores busy, and vmap slows its products
        needed = self.activation_bytes / parts + self.state_bytes
        fitting = int((USABLE * device_memory() - self.reserved_bytes) / needed)
        return min(fitting, self.most_per_device)


def worth_stacking(batch_size: int, side: int) -> int:
    """How many members an accelerator best trains at once. One large input keeps it busy."""
    return MOST_STACKED if batch_size * side**2 <= STACKED_PIXELS else 1


def device_memory() -> float:
    """Bytes of one accelerator. Zero for a CPU, and under an allocator that does not tell."""
    device = jax.local_devices()[0]
    return 0 if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit", 0)
