"""Gradient saliency (Simonyan et al. 2014), aligned on the disc and shown as for a right eye."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fundus_jax.models import split_batch
from fundus_jax.models.network import Network, Weights
from fundus_jax.training.step import Batch
from fundus_jax.views.crop import LEFT_EYE, CropView, Mask, Record, Region, disc_centre
from fundus_jax.views.sectors import SECTORS

Images = Float[Array, "batch window window 3"]
Map = Float[Array, "window window"]


class Viewer(NamedTuple):
    """What gets compiled. It is the same for both tasks."""

    network: Network
    view: CropView


class Saliency(NamedTuple):
    aligned: Float[Array, "*batch window window"]  # the disc is on pixel window // 2
    shares: Float[Array, "*batch sectors"]
    areas: Float[Array, "*batch sectors"]  # each sector's share of the visible pixels


def gradients(network: Network, weights: Weights, images: Images) -> Images:
    """Of each photograph's output. In prediction they are independent, so their sum will do."""
    return jax.grad(lambda images: network.apply(weights, images, training=False)[0].sum())(images)


def saliency_maps(
    viewer: Viewer, member: tuple[Weights, Mask | Region], batch: Batch
) -> tuple[Images, Float[Array, "batch window window"]]:
    """The inputs, and for each visible pixel the size of its steepest channel's gradient."""
    (network, view), (weights, mask) = viewer, member
    images, _ = jax.vmap(lambda record: view(record, mask, None))(batch)
    _, visible = jax.vmap(lambda record: view.layout(record, mask))(batch)
    steepest = abs(gradients(network, weights, images)).max(axis=-1)
    # A hidden pixel has a gradient too, but it is black in every photograph.
    return images, jnp.where(visible, steepest, 0)


def saliency_step(viewer: Viewer, member: tuple[Weights, Mask | Region], batch: Batch) -> Saliency:
    """Each map sums to 1, so that no photograph outweighs the others."""
    _, maps = saliency_maps(viewer, member, batch)
    summary = jax.vmap(lambda record, one: summarise(viewer.view, member[1], record, one))
    return split_batch.joined(summary(batch, maps))


def summarise(view: CropView, mask: Mask | Region, record: Record, saliency: Map) -> Saliency:
    grid, visible = view.layout(record, mask)
    disc, is_left = disc_centre(record), record["eye"] == LEFT_EYE
    sectors = jax.vmap(lambda sector: grid.in_sector(disc, is_left, sector))(
        jnp.float32(list(SECTORS.values()))
    )
    saliency, area = (one / jnp.maximum(one.sum(), 1e-30) for one in (saliency, 1.0 * visible))

    steps = jnp.arange(view.window) - view.window // 2
    rows = (disc[1] - grid.y[0]).astype(int) + steps
    columns = (disc[0] - grid.x[0]).astype(int) + jnp.where(is_left, -steps, steps)
    aligned = saliency.at[rows[:, None], columns].get(
        mode="fill", fill_value=0, wrap_negative_indices=False
    )
    return Saliency(aligned, *((sectors * one).sum(axis=(1, 2)) for one in (saliency, area)))
