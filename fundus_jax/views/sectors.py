"""Garway-Heath's six sectors. Apart from the views, as a plan does not import JAX."""

# Where each starts and how far it reaches, in degrees around the disc. Zero points at the macula,
# and 90 up, in either eye.
SECTORS = {
    "temporal": (310, 90),
    "superotemporal": (40, 40),
    "superonasal": (80, 40),
    "nasal": (120, 110),
    "inferonasal": (230, 40),
    "inferotemporal": (270, 40),
}
ALL_AROUND = (0, 360)
