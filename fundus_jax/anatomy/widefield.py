"""Recognising an ultra-widefield picture, in which a disc is too small for the locator."""

from fundus_jax.anatomy import grader
from fundus_jax.anatomy.frame import Frame
from fundus_jax.anatomy.locator import SURE, Locator, Sighting
from fundus_jax.anatomy.retina import Retina

# Of the field's width. A disc takes about 0.11 at 60°, 0.07 at 100° and 0.035 at 200°.
LARGEST_DISC = 0.06
MIDDLE = 0.35  # likewise; it holds the posterior pole


def is_ultra_wide(retina: Retina) -> bool:
    """Its middle looks like a whole photograph, with a disc that is tiny for the field."""
    middle = Frame.centred(*retina.field.centre, MIDDLE * retina.field.width)
    if (grade := grader.grade(retina, middle)).retina < -grader.CLEAR:
        return False
    found = Locator().locate(retina, middle)
    if not (found and found.certainty >= SURE and is_tiny(found, retina)):
        return False
    return grader.votes(retina, grade, found) > 2 * grader.CLEAR  # a reflex in a cataract has none


def is_tiny(found: Sighting, retina: Retina) -> bool:
    return found.disc.diameter < LARGEST_DISC * retina.field.width
