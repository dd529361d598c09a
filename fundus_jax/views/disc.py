"""What the disc locator sees in training: four data sets made to look like many cameras."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fundus_jax.views.augmentation import resample
from fundus_jax.views.illumination import gaussian_blur

Image = Float[Array, "size size 3"]


def disc_view(
    record: Mapping[str, Array], variant: None, key: PRNGKeyArray | None
) -> tuple[Image, Float[Array, "size size"]]:
    """Records hold RGB and the disc's mask at twice the network's size, to allow for zooming."""
    layers = record["layers"] / 255
    size = layers.shape[0] // 2
    if key is None:
        layers = layers.reshape(size, 2, size, 2, 4).mean(axis=(1, 3))
        return layers[..., :3], layers[..., 3]
    framing_key, camera_key = jax.random.split(key)
    layers = _reframe(layers, record["disc"], record["disc_diameter"], framing_key)
    return _change_camera(layers[..., :3], camera_key), layers[..., 3]


def _reframe(
    layers: Float[Array, "twice twice 4"],
    disc: Float[Array, " 2"],
    diameter: Float[Array, ""],
    key: PRNGKeyArray,
) -> Float[Array, "size size 4"]:
    """The whole field, a tighter view anywhere in it (which may miss the disc), or a disc crop."""
    source = layers.shape[0]
    kind, zoom, turn, mirror, *shift = jax.random.uniform(key, (6,))
    offset = jnp.array(shift) - 0.5
    whole, crop = kind < 0.6, kind > 0.82
    side = jnp.select(
        [whole, crop],
        [source * (0.85 + 0.4 * zoom), diameter * (1.3 + 2.2 * zoom)],
        source * (0.5 + 0.35 * zoom),
    )
    centre = jnp.select(
        [whole, crop],
        [source * (0.5 + 0.15 * offset), disc + 0.25 * side * offset],
        source * (0.5 + 0.45 * offset),
    )
    axis = side * ((jnp.arange(source // 2) + 0.5) / (source // 2) - 0.5)
    x, y = jnp.meshgrid(jnp.where(mirror < 0.5, axis, -axis), axis)
    cosine, sine = jnp.cos(turn - 0.5), jnp.sin(turn - 0.5)
    places = jnp.stack([centre[1] + sine * x + cosine * y, centre[0] + cosine * x - sine * y])
    return resample(layers, places - 0.5)


def _change_camera(image: Image, key: PRNGKeyArray) -> Image:
    """Exposure, colour, defocus, shadows, the haze of a cataract, and noise."""
    keys = jax.random.split(key, 4)
    gamma, grey, focus, shadow, haze, noise, gain = jax.random.uniform(keys[0], (7,))
    tint, haze_colour = jax.random.uniform(keys[1], (2, 3))
    shadow_map, haze_map = jax.image.resize(
        jax.random.normal(keys[2], (2, 4, 4)), (2, *image.shape[:2]), "cubic"
    )
    field = jnp.clip(20 * image.max(axis=-1, keepdims=True) - 0.5, 0, 1)

    blurred = gaussian_blur(jnp.dstack([image, jnp.ones(image.shape[:2])]), 0.2 + 1.8 * focus**3)
    image = (blurred[..., :3] / blurred[..., 3:]) ** jnp.exp(gamma - 0.5 + 0.5 * (tint - 0.5))
    image = jnp.where(grey < 0.07, image[..., 1:2], image)
    image *= jnp.exp(0.7 * shadow**2 * jnp.minimum(shadow_map, 0.7) + gain - 0.65)[..., None]
    veil = haze**2 * jax.nn.sigmoid(1.5 * haze_map + 0.5)[..., None] * field
    image += veil * (jnp.array([0.5, 0.3, 0.2]) + 0.35 * haze_colour - image)
    return jnp.clip(image + 0.015 * noise**2 * jax.random.normal(keys[3], image.shape), 0, 1)
