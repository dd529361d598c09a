"""How many members train at once, and over how many devices each one's batch is split."""

import dataclasses
from collections.abc import Sequence

import jax

from fundus_jax.errors import InputError

USABLE = 0.8  # of a device's memory


@dataclasses.dataclass(frozen=True)
class Layout:
    devices: Sequence[jax.Device]
    batch_size: int
    activation_bytes: float  # of one member's whole batch
    state_bytes: float  # of one member, on each of its devices
    members_per_device: int = 0  # 0 leaves the choice to this class
    devices_per_member: int = 0  # likewise

    def group_size(self) -> int:
        """As many as fit."""
        parts = self._fewest_parts()
        return (self.members_per_device or max(1, self._room(parts))) * (len(self.devices) // parts)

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
        device = jax.local_devices()[0]
        if device.platform == "cpu":
            return 1  # one member keeps all cores busy, and vmap slows its products
        needed = self.activation_bytes / parts + self.state_bytes
        return int(USABLE * device.memory_stats()["bytes_limit"] / needed)
