"""How large a member's input is. Apart from the views, as a plan does not import JAX."""

import math

# The ResNets' stride. Windows are multiples of it, so that few shapes need compiling.
WINDOW_STEP = 32


def window_size(keeps_inside: bool, percent: float, size: int, sealed: bool) -> int:
    """The side of a member's input: under `sealed`, just enough for a circle that is kept."""
    if not (sealed and keeps_inside):
        return size
    circle = 2 * math.ceil(size * percent / 200) - 1  # odd, as it sits on a pixel's centre
    return min(size, WINDOW_STEP * math.ceil(circle / WINDOW_STEP))
