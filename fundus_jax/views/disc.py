"""What the disc locator sees. In training, a few data sets are made to look like many clinics."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier as barrier
from jaxtyping import Array, Float, PRNGKeyArray

from fundus_jax.views.augmentation import resample
from fundus_jax.views.illumination import blur

SIZE = 128  # the side of the network's input
STORED_SIZE = 192  # that of a training example, which leaves room to zoom in

Image = Float[Array, "size size 3"]
Map = Float[Array, "size size"]
Scalar = Float[Array, ""]


def local_contrast(image: Image) -> Image:
    """Detail on the scale of its surroundings, so that haze, shadow and glare hide no disc."""
    field = _lit(image)
    detail = (image - blur(image, field, len(image) / 12)) * field[..., None]
    energy = blur(_grey(detail**2), field, len(image) / 7)
    return detail / (jnp.sqrt(energy) + 0.005)


def disc_view(
    record: Mapping[str, Array], variant: None, key: PRNGKeyArray | None
) -> tuple[Image, Float[Array, "size size 2"]]:
    """The input, and two targets: the disc's mask, and that mask times the side.

    A record holds `layers` (RGB and the mask) and `side`: 1 right, -1 left, 0 unknown.
    """
    side = record["side"]
    if key is None:
        layers = jax.image.resize(record["layers"] / 255, (SIZE, SIZE, 4), "linear")
        image, mask = layers[..., :3], layers[..., 3]
    else:
        keys = jax.random.split(key, 7)
        way = jax.random.rademacher(keys[0], (), jnp.float32)
        myopia = jnp.maximum(jax.random.uniform(keys[1], minval=-1.6), 0) ** 0.5
        layers = _reframe(record["layers"] / 255, way, myopia, keys[2])
        layers *= _aperture(keys[3])[..., None]
        # Without barriers, XLA would compute each stage again for every one of its readers.
        image, mask, side = barrier((layers[..., :3], layers[..., 3], way * side))
        # Soft, or the network would learn to find the edge of what is painted.
        soft = barrier(
            blur(mask[..., None], jnp.ones_like(mask), 0.5 + SIZE * _circle(mask)[2] / 8)
        )
        image = barrier(_age_disc(image, soft, keys[4]))
        image = barrier(_add_atrophy(image, soft[..., 0], myopia, keys[5]))
        image = barrier(_change_camera(image, keys[6]))
    return local_contrast(image), jnp.dstack([mask, side * mask])


# Written out, as XLA's CPU code for a reduction over three channels is slow.
def _brightest(image: Image) -> Map:
    return jnp.maximum(jnp.maximum(image[..., 0], image[..., 1]), image[..., 2])


def _grey(image: Image) -> Float[Array, "size size 1"]:
    return (image[..., :1] + image[..., 1:2] + image[..., 2:]) / 3


def _lit(image: Image) -> Map:
    return (_brightest(image) > 0.03).astype(jnp.float32)


def _axes(size: int = SIZE) -> list[Map]:
    """x and y, from -1/2 to 1/2."""
    return jnp.meshgrid(*[(jnp.arange(size) + 0.5) / size - 0.5] * 2)


def _circle(mask: Map) -> tuple[Scalar, Scalar, Scalar]:
    """The centre and the radius of a mask's region, in the units of `_axes`."""
    (x, y), area = _axes(len(mask)), mask.sum() + 1e-3
    return (x * mask).sum() / area, (y * mask).sum() / area, jnp.sqrt(area / jnp.pi) / len(mask)


def _smooth_noise(key: PRNGKeyArray, cells: int) -> Map:
    noise = barrier(jax.random.normal(key, (cells, cells)))
    return barrier(jax.image.resize(noise, (SIZE, SIZE), "cubic"))


def _reframe(
    layers: Float[Array, "stored stored 4"], way: Scalar, myopia: Scalar, key: PRNGKeyArray
) -> Float[Array, "size size 4"]:
    """Zooms, stretches, turns and shifts, mirrors if `way` is -1, and tilts a myopic disc."""
    zoom, stretch, turn, across, down, tilt = jax.random.uniform(key, (6,), minval=-1)
    side = 0.92 * jnp.exp(0.25 * zoom)
    x, y = _axes()
    x, y = way * side * jnp.exp(0.25 * stretch**3) * x, side * y
    cosine, sine = jnp.cos(0.35 * turn), jnp.sin(0.35 * turn)
    x, y = 0.1 * across + cosine * x - sine * y, 0.1 * down + sine * x + cosine * y
    disc_x, disc_y, radius = _circle(layers[..., 3])
    near = jnp.exp(-((x - disc_x) ** 2 + (y - disc_y) ** 2) / (2.5 * radius) ** 2)
    x += myopia * abs(tilt) * near * (x - disc_x)
    return resample(layers, len(layers) * (jnp.stack([y, x]) + 0.5) - 0.5)


def _aperture(key: PRNGKeyArray) -> Map:
    """A field's edge on any side, so that the real one does not give the eye's side away."""
    chance, across, down, reach = jax.random.uniform(key, (4,), minval=-1)
    x, y = _axes()
    centre = 0.7 * jnp.array([across, 0.3 * down]) * abs(across)
    radius = jnp.hypot(*centre) + 0.4 + 0.15 * reach
    inside = jnp.clip(SIZE * (radius - jnp.hypot(x - centre[0], y - centre[1])), 0, 1)
    return jnp.where(chance > 0.3, inside, 1)


def _add_atrophy(image: Image, mask: Map, myopia: Scalar, key: PRNGKeyArray) -> Image:
    """Myopia bares the mottled, bright sclera beside the disc, and in patches far from it."""
    keys = jax.random.split(key, 4)
    patches, width, across, down, strength, yellow, mottle = jax.random.uniform(keys[0], (7,))
    (x, y), (disc_x, disc_y, radius) = _axes(), _circle(mask)
    grown = 2.2 * radius * myopia * width
    from_centre = jnp.hypot(
        x - disc_x - jnp.cbrt(2 * across - 1) * (grown + 0.2 * radius),
        y - disc_y - (down - 0.5) * grown,
    )
    ragged, grain = _smooth_noise(keys[1], 12), _smooth_noise(keys[2], 48)
    beside = (radius + grown) * (1 + 0.07 * ragged + 0.03 * grain) - from_centre
    elsewhere = (_smooth_noise(keys[3], 7) + 0.35 * ragged - 1.7) / 15
    bared = jnp.maximum(
        (myopia > 0) * jnp.clip(0.3 * SIZE * beside, 0, 1),
        (patches < 0.1 + 0.4 * myopia) * jnp.clip(0.4 * SIZE * elsewhere, 0, 1),
    )
    white = _brightest(image)[..., None] * jnp.array([1, 0.85, 0.7 - 0.35 * yellow])
    sclera = (image + (0.2 + 0.7 * strength) * (white - image)) * (1 + 0.4 * strength)
    image += (bared * (1 - mask))[..., None] * (sclera - image)
    # The choroid shows through a thin retina, too.
    texture = mottle * (0.18 * bared + 0.1 * myopia) * (1 - mask) * (grain + 0.5 * ragged)
    return jnp.clip(image * (1 + texture[..., None]), 0, 1)


def _age_disc(image: Image, mask: Float[Array, "size size 1"], key: PRNGKeyArray) -> Image:
    """A glaucomatous disc is often greyer than a healthy one, and no brighter than the retina."""
    dim, pale = jnp.maximum(jax.random.uniform(key, (2,), minval=-1), 0)
    field = _lit(image)
    glow = blur(image, field, SIZE / 30) - blur(image, field * (1 - mask[..., 0]), SIZE / 8)
    image -= 0.6 * dim * mask * field[..., None] * glow
    return jnp.clip(image + 0.4 * pale * mask * (_grey(image) - image), 0, 1)


def _change_camera(image: Image, key: PRNGKeyArray) -> Image:
    """Exposure, colour, defocus, shadows, a cataract's haze, glare at the rim, dust and noise."""
    keys = jax.random.split(key, 7)
    gamma, grey, focus, shadow, haze, noise, gain, glare, rim, dust = jax.random.uniform(
        keys[0], (10,)
    )
    tint, haze_colour = jax.random.uniform(keys[1], (2, 3))
    shadow_map, haze_map, glare_map = (_smooth_noise(key, 4)[..., None] for key in keys[2:5])
    field = jnp.clip(20 * _brightest(image)[..., None] - 0.5, 0, 1)
    everywhere = jnp.ones((SIZE, SIZE))
    near_rim = 2 * (1 - blur(field, everywhere, SIZE * (0.02 + 0.06 * rim)))

    image = blur(image, everywhere, 0.3 + 1.5 * focus**3) ** jnp.exp(gamma - 0.75 + 0.5 * tint)
    image *= jnp.exp(0.7 * shadow**2 * jnp.minimum(shadow_map, 0.6) + gain - 0.65)
    veil = 0.8 * haze**1.5 * jax.nn.sigmoid(1.5 * haze_map + 0.3) * field
    image += veil * (jnp.array([0.4, 0.2, 0.1]) + 0.3 * haze_colour - image)
    light = jnp.maximum(3 * glare - 1.8, 0) * near_rim * jax.nn.sigmoid(2 * glare_map)
    light += jnp.maximum(dust - 0.7, 0) * jnp.maximum(_smooth_noise(keys[5], 24)[..., None] - 2, 0)
    image += light * field * jnp.array([1, 0.85, 0.65])
    image += 0.008 * noise**2 * jax.random.normal(keys[6], (SIZE, SIZE, 1))
    # Red-free photographs are saved as grey, or as green alone.
    image = jnp.where(grey < 0.1, image[..., 1:2], image)
    return jnp.clip(jnp.where(grey < 0.02, image * jnp.array([0, 1, 0]), image), 0, 1)
