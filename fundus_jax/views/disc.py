"""What the disc locator sees. In training, four data sets are made to look like many cameras."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fundus_jax.views.augmentation import resample
from fundus_jax.views.illumination import blur

Image = Float[Array, "size size 3"]


def local_contrast(image: Image) -> Image:
    """Detail on the scale of its surroundings, so that haze, shadow and glare hide no disc."""
    field = (image.max(axis=-1) > 0.03).astype(jnp.float32)
    detail = (image - blur(image, field, len(image) / 14)) * field[..., None]
    spread = jnp.sqrt(blur(detail**2, field, len(image) / 7).mean(axis=-1, keepdims=True))
    return detail / (spread + 0.005)


def disc_view(
    record: Mapping[str, Array], variant: None, key: PRNGKeyArray | None
) -> tuple[Image, Float[Array, "size size"]]:
    """Records hold RGB and the disc's mask at twice the network's size, to allow for zooming."""
    layers = record["layers"] / 255
    size = layers.shape[0] // 2
    if key is None:
        layers = layers.reshape(size, 2, size, 2, 4).mean(axis=(1, 3))
        return local_contrast(layers[..., :3]), layers[..., 3]
    framing_key, eye_key, camera_key = jax.random.split(key, 3)
    layers = _reframe(layers, record["disc"], record["disc_diameter"], framing_key)
    image, mask = layers[..., :3], layers[..., 3]
    return local_contrast(_change_camera(_age_disc(image, mask, eye_key), camera_key)), mask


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


def _age_disc(image: Image, mask: Float[Array, "size size"], key: PRNGKeyArray) -> Image:
    """A glaucomatous disc is often greyer than a healthy one, and no brighter than the retina."""
    dim, pale = jnp.maximum(jax.random.uniform(key, (2,), minval=-0.7), 0)
    field = (image.max(axis=-1) > 0.03).astype(jnp.float32)
    glow = blur(image, field, len(image) / 40) - blur(image, field * (1 - mask), len(image) / 8)
    soft = blur(jnp.dstack([mask] * 3), field, len(image) / 100) * field[..., None]
    image -= 0.9 * dim * soft * glow
    return jnp.clip(image + 0.6 * pale * soft * (image.mean(axis=-1, keepdims=True) - image), 0, 1)


def _change_camera(image: Image, key: PRNGKeyArray) -> Image:
    """Exposure, colour, defocus, shadows, a cataract's haze, glare at the rim, dust and noise."""
    keys = jax.random.split(key, 5)
    gamma, grey, focus, shadow, haze, noise, gain, glare, rim, dust = jax.random.uniform(
        keys[0], (10,)
    )
    tint, haze_colour = jax.random.uniform(keys[1], (2, 3))
    shape = image.shape[:2]
    shadow_map, haze_map, glare_map = jax.image.resize(
        jax.random.normal(keys[2], (3, 4, 4, 1)), (3, *shape, 1), "cubic"
    )
    specks = jax.image.resize(jax.random.normal(keys[3], (32, 32, 1)), (*shape, 1), "cubic")
    field = jnp.clip(20 * image.max(axis=-1, keepdims=True) - 0.5, 0, 1)
    everywhere = jnp.ones(shape)
    near_rim = 2 * (1 - blur(jnp.dstack([field] * 3), everywhere, len(image) * (0.02 + 0.06 * rim)))

    image = blur(image, everywhere, 0.2 + 1.8 * focus**3) ** jnp.exp(
        gamma - 0.5 + 0.5 * (tint - 0.5)
    )
    image = jnp.where(grey < 0.07, image[..., 1:2], image)
    image *= jnp.exp(0.9 * shadow**2 * jnp.minimum(shadow_map, 0.6) + gain - 0.65)
    veil = haze * jax.nn.sigmoid(1.5 * haze_map + 0.3) * field
    image += veil * (jnp.array([0.4, 0.2, 0.1]) + 0.3 * haze_colour - image)
    light = jnp.maximum(3 * glare - 1.8, 0) * near_rim * jax.nn.sigmoid(2 * glare_map)
    light += jnp.maximum(dust - 0.7, 0) * jnp.maximum(specks - 2, 0)
    image += light * field * jnp.array([1, 0.85, 0.65])
    return jnp.clip(image + 0.008 * noise**2 * jax.random.normal(keys[4], image.shape), 0, 1)
