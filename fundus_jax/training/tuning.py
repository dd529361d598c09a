"""Whether members train faster stacked or one by one, as timed on the user's accelerator."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import jax

from fundus_jax.runtime import hosts
from fundus_jax.runtime.devices import platform
from fundus_jax.runtime.files import replacing
from fundus_jax.spec.members import Member
from fundus_jax.training.layout import MOST_STACKED, worth_stacking

FOLDER = "group_sizes"
UNCERTAIN_PIXELS = 16 * 256**2  # in a batch; one larger member keeps any device busy
WORTHWHILE_STEPS = 50_000  # of all members; fewer do not repay compiling the slower program


def most_per_device(
    kin: Sequence[Member],
    steps: int,
    room: int,
    seconds_of: Callable[[Sequence[Member]], float],
    workdir: Path,
) -> int:
    """`room` is how many would share a device, and `seconds_of` times a step of some on one.

    The choice stays in the run's folder, so that a resumed run has the same groups.
    """
    first, count = kin[0], min(room, MOST_STACKED)
    batch_size, side = first.recipe.batch_size, first.view.side
    is_open = count > 1 and batch_size * side**2 <= UNCERTAIN_PIXELS
    if platform() == "cpu" or first.recipe.members_per_device or not is_open:
        return worth_stacking(batch_size, side)

    def choice() -> int:
        name = f"{first.backbone.name} {side}px {jax.local_devices()[0].device_kind}"
        file = workdir / FOLDER / (re.sub(r"\W+", "_", name) + ".json")
        if not file.exists():
            if steps * len(kin) < WORTHWHILE_STEPS:
                return worth_stacking(batch_size, side)
            seconds = {size: seconds_of(kin[:size]) / size for size in (1, count)}
            best = MOST_STACKED if seconds[count] < seconds[1] else 1
            with replacing(file) as scratch:
                scratch.write_text(json.dumps({"most": best, "seconds_per_member": seconds}) + "\n")
        return json.loads(file.read_text())["most"]

    return hosts.gather(choice() if hosts.is_leader() else None)[0]
