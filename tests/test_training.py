import dataclasses
import types

import grain
import jax
import numpy as np
import optax
import pandas as pd
import pytest
from conftest import network
from hypothesis import given
from hypothesis import strategies as st

from fundus_jax.errors import InputError
from fundus_jax.models.network import Network, Weights
from fundus_jax.spec import backbones
from fundus_jax.training import checkpoints, ensemble, loop, losses
from fundus_jax.training.batches import Batches
from fundus_jax.training.layout import Layout
from fundus_jax.training.outcome import WEIGHTS_FILE
from fundus_jax.training.step import Learner, Plateau, end_epoch, initial_state, train_step
from fundus_jax.views.crop import CropView, Mask

LEARNER = Learner(network("tiny"), CropView(32, sealed=True), losses.cross_entropy)
SCHEDULE = loop.Schedule(
    epochs=3, learning_rate=1e-3, plateau=Plateau(0.75, 1), checkpoint_seconds=np.inf
)
MASKS = {
    "none": Mask.of("none", 0),
    "onh": Mask.of("onh", 40),
    "periphery": Mask.of("periphery", 60),
}


def batches(count, seed):
    random = np.random.default_rng(seed)
    examples = [
        {
            "image": random.integers(100, 110 + 60 * (number % 2), (32, 32, 3), np.uint8),
            "disc": np.float32([16, 16]),
            "ellipses": np.float32([[16, 16, 16, 16]]),
            "field_radius": np.float32(16),
            "box": np.float32([0, 0, 32, 32]),
            "target": np.float32(number % 2),
        }
        for number in range(count)
    ]
    return Batches(grain.MapDataset.source(examples), 4)


def train(folder, names, schedule=SCHEDULE, on_step=lambda loss: None, group=None):
    given = LEARNER.network.random_weights(0), 7, batches(14, 0), batches(6, 1)
    trainees = [loop.Trainee(folder / name, *given, MASKS[name]) for name in names]
    (step,) = set(checkpoints.resume_steps([trainee.folder for trainee in trainees]))
    loop.train_group(LEARNER, trainees, schedule, on_step, step, group)


def outcome(folder):
    return LEARNER.network.load(folder / WEIGHTS_FILE), pd.read_csv(
        folder / "history.csv"
    ).to_numpy()


def test_a_member_in_a_group_equals_that_member_alone(tmp_path):
    # Three members on two devices: vmapped, sharded, and with one slot to spare.
    train(tmp_path / "group", MASKS)
    for name in MASKS:
        train(tmp_path / "alone", [name])
        grouped, alone = outcome(tmp_path / "group" / name), outcome(tmp_path / "alone" / name)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), grouped, alone)
    first, second = (
        outcome(tmp_path / "group" / name)[0].parameters["stem.kernel"] for name in ("none", "onh")
    )
    assert abs(first - second).max() > 1e-3


def test_steps_equal_optax_adam():
    weights, batch = LEARNER.network.random_weights(0), next(iter(batches(4, 0).in_order()))
    learner = dataclasses.replace(
        LEARNER, view=lambda record, *_: (record["image"] / 255, record["target"])
    )

    @jax.jit
    def plain_step(parameters, moments):
        def loss(parameters):
            logits, _ = learner.network.apply(
                Weights(parameters, weights.statistics), batch["image"] / 255, True
            )
            return optax.sigmoid_binary_cross_entropy(logits, batch["target"]).mean()

        updates, moments = optax.adam(1e-4).update(jax.grad(loss)(parameters), moments)
        return optax.apply_updates(parameters, updates), moments

    state = initial_state(weights, None, 0, 1e-4, 1)
    parameters, moments = weights.parameters, optax.adam(1e-4).init(weights.parameters)
    for step in range(3):
        state, *_ = jax.jit(train_step, static_argnums=0)(learner, state, batch, step)
        parameters, moments = plain_step(parameters, moments)
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5),
        state.weights.parameters,
        parameters,
    )
    for before, after in zip(jax.tree.leaves(weights), jax.tree.leaves(state.weights), strict=True):
        assert (before != after).any()  # every layer trains, and every running statistic moves


@pytest.mark.studies
def test_the_accelerator_form_learns_like_the_cpu_form(monkeypatch):
    def losses_with(backend):
        monkeypatch.setattr(jax, "default_backend", lambda: backend)
        learner = dataclasses.replace(
            LEARNER,
            network=Network(backbones.load("tiny").build),
            dtype={"cpu": np.float32, "gpu": jax.numpy.bfloat16}[backend],
        )
        state = initial_state(learner.network.random_weights(0), MASKS["onh"], 0, 3e-3, 1)
        step, seen = jax.jit(train_step, static_argnums=0), []
        for number, batch in enumerate(batches(16, 0).shuffled(0, 0, 12)):
            state, loss, _ = step(learner, state, batch, number)
            seen.append(loss)
        assert {leaf.dtype.name for leaf in jax.tree.leaves(state.weights)} == {"float32"}
        return seen, step.lower(learner, state, batch, 0).as_text()

    (expected, cpu_program), (found, gpu_program) = losses_with("cpu"), losses_with("gpu")
    assert "bf16" in gpu_program and "bf16" not in cpu_program
    assert gpu_program.count("stablehlo.convolution") > cpu_program.count("stablehlo.convolution")
    np.testing.assert_allclose(found, expected, atol=0.03)
    assert found[-1] < found[0]


def run_epochs(validation_losses):
    """A member's one weight is the epoch. Returns the rates after each, and the best epochs."""
    group = ensemble.Ensemble(len(validation_losses))
    epochs = len(validation_losses[0])
    start = initial_state(Weights({"w": np.float32(0)}, {}), None, 0, 1e-4, epochs)
    state, rates = group.stack([start] * group.members), []
    for epoch, losses_now in enumerate(np.float32(validation_losses).T):
        weights = group.stack([Weights({"w": np.float32(epoch)}, {})] * group.members)
        state = state._replace(weights=weights, validation_loss=group.stack(losses_now))
        state = group.lift(end_epoch, Plateau(0.75, 10))(state, None, epoch, 1)
        rates.append(group.unstack(state.learning_rate))
    return np.transpose(rates), group.unstack(state.best_weights.parameters["w"])


def test_the_papers_plateau_rule_for_each_member_on_its_own():
    stuck = [1.0] * 22
    improving = list(np.linspace(1, 0, 22))
    recovering = [1.0] * 10 + [0.5] + [0.7] * 11
    rates, best = run_epochs([stuck, improving, recovering])
    np.testing.assert_allclose(rates[0], [1e-4] * 10 + [0.75e-4] * 10 + [0.5625e-4] * 2)
    np.testing.assert_allclose(rates[1], [1e-4] * 22)
    np.testing.assert_allclose(rates[2], [1e-4] * 20 + [0.75e-4] * 2)
    assert best == [0, 21, 10]


@given(st.lists(st.integers(1, 8), min_size=30, max_size=30))
def test_the_plateau_rule_equals_optaxs(validation_losses):
    rule = optax.contrib.reduce_on_plateau(factor=0.75, patience=10)
    state, expected = rule.init({}), []
    for loss in validation_losses:
        _, state = jax.jit(rule.update)({}, state, value=np.float32(loss))
        expected.append(1e-4 * state.scale)
    rates, best = run_epochs([validation_losses])
    np.testing.assert_allclose(rates[0], expected, rtol=1e-6)
    assert best == [np.argmin(validation_losses)]


@pytest.fixture
def gpus(monkeypatch):
    def of_hosts(hosts, each):
        memory = {"bytes_limit": 40e9}
        devices = [
            types.SimpleNamespace(platform="gpu", process_index=host, memory_stats=lambda: memory)
            for host in range(hosts)
            for _ in range(each)
        ]
        monkeypatch.setattr(jax, "local_devices", lambda: devices[:each])
        return devices

    return of_hosts


def test_groups_are_sized_to_an_accelerators_memory(gpus):
    layouts = [Layout(gpus(1, 4), 16, size, 1e9) for size in (2e9, 12e9, 50e9, 900e9)]
    assert [layout.group_size() for layout in layouts] == [40, 8, 2, 1]
    assert [layout.batch_parts(4) for layout in layouts] == [1, 1, 2, 4]
    assert Layout(gpus(1, 4), 16, 2e9, 1e9, members_per_device=1).group_size() == 4


def test_batches_are_split_only_over_devices_that_would_idle(gpus):
    pod, node = Layout(gpus(8, 8), 16, 8e9, 1e9), Layout(gpus(1, 6), 25, 8e9, 1e9)
    assert [pod.batch_parts(members) for members in (64, 33, 21, 7, 1)] == [1, 1, 2, 8, 16]
    assert [node.batch_parts(members) for members in (2, 1)] == [1, 5]
    with pytest.raises(InputError, match=r"batch of 25 only into \[1, 5\] equal parts"):
        dataclasses.replace(node, devices_per_member=2).group_size()


def test_each_epoch_shows_every_example_and_seeds_do_not_overlap():
    numbers = Batches(grain.MapDataset.range(20), 4)
    first, second = (
        np.concatenate(list(numbers.shuffled(seed, 0, 10))).reshape(2, 20) for seed in (0, 1)
    )
    assert (np.sort(first) == np.arange(20)).all()
    assert len({tuple(order) for order in (*first, *second)}) == 4


def test_recycling_the_activations_changes_no_result():
    group, batch = ensemble.Ensemble(1), next(iter(batches(4, 0).in_order()))
    plain = initial_state(LEARNER.network.random_weights(0), MASKS["onh"], 0, 1e-3, 1)
    recycled, take_step = group.stack([plain]), group.stepper(LEARNER)
    for step in range(3):
        plain, expected, _ = jax.jit(train_step, static_argnums=0)(LEARNER, plain, batch, step)
        recycled, loss = take_step(recycled, batch, step)
        np.testing.assert_allclose(loss, expected, atol=1e-5)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), recycled, plain)
