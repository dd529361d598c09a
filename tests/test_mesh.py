"""A member's result does not depend on how devices are laid out."""

import re

import jax
import numpy as np
import pytest
from test_training import LEARNER, MASKS, SCHEDULE, batches, outcome, train

from fundus_jax.models import gpu, layers, plain
from fundus_jax.models.gpu import folding
from fundus_jax.training import loop
from fundus_jax.training.ensemble import Ensemble, _plain_step
from fundus_jax.training.step import initial_state, train_step

pytestmark = pytest.mark.cluster


@pytest.mark.parametrize("parts", [1, 2])
def test_members_with_their_own_batches_equal_those_members_alone(tmp_path, parts):
    def trainee(place, fold):
        weights = LEARNER.network.random_weights(fold)
        data = batches(14, fold), batches(3 + 2 * fold, 9)
        return loop.Trainee(tmp_path / place / str(fold), weights, fold, *data, MASKS["onh"])

    folds = [trainee("group", fold) for fold in range(3)]
    loop.train_group(LEARNER, folds, SCHEDULE, float, ensemble=Ensemble(3, parts))
    for fold in range(3):
        loop.train_group(LEARNER, [trainee("alone", fold)], SCHEDULE, float)
        histories = (outcome(tmp_path / place / str(fold))[1] for place in ("group", "alone"))
        np.testing.assert_allclose(*histories, rtol=1e-3)


@pytest.mark.parametrize("form", [plain, gpu])
def test_the_accelerator_forms_share_statistics_and_gradients(monkeypatch, form):
    monkeypatch.setattr(layers, "operations", lambda: form)
    monkeypatch.setattr(folding, "PIXELS_PER_INPUT", 1)
    weights = jax.device_get(LEARNER.network.random_weights(0))
    weights.parameters["head.kernel"] = np.linspace(-1, 1, 32, dtype=np.float32)[:, None]
    state, batch = (
        initial_state(weights, MASKS["onh"], 0, 1e-3, 1),
        next(iter(batches(4, 0).in_order())),
    )
    found = []
    for group in (Ensemble(1), Ensemble(1, parts=2)):
        step = group.lift(lambda *given: train_step(*given)[0], LEARNER)
        (after,) = group.unstack(step(group.stack([state]), batch, 1))
        found.append((after.weights.statistics, after.moments.mu, after.loss_sum))
    assert abs(found[0][1]["stem.kernel"]).max() > 1e-3
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5), *found)


@pytest.mark.parametrize(("members", "parts", "expected"), [(3, 1, set()), (1, 2, {"all-reduce"})])
def test_only_a_split_batch_needs_collectives(members, parts, expected):
    group = Ensemble(members, parts)
    state = initial_state(LEARNER.network.random_weights(0), MASKS["onh"], 0, 1e-3, 3)
    batch = next(group.feed([batches(4, 0)] * members, lambda one: one.in_order()))
    step = group.lift(_plain_step, LEARNER, donate=True)
    program = step.lower(group.stack([state] * members), batch, 1).compile().as_text()
    assert "num_partitions=2" in program
    collective = (
        r"\b(all-reduce|all-gather|all-to-all|reduce-scatter|collective-\w+|send|recv)\S*\("
    )
    assert set(re.findall(collective, program)) == expected


def test_a_member_resumes_on_another_number_of_devices(tmp_path, stop_at):
    train(tmp_path / "unbroken", ["onh"])
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, MASKS, on_step=stop_at(6))
    train(tmp_path, ["onh"], on_step=(steps := []).append)
    assert len(steps) == 6
    results = outcome(tmp_path / "onh"), outcome(tmp_path / "unbroken/onh")
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *results)


@pytest.mark.parametrize(("members", "parts"), [(1, 1), (1, 2), (3, 2), (5, 1)])
def test_a_lone_host_owns_every_member_once(members, parts):
    group = Ensemble(members, parts)
    own = group.own(group.stack([{"row": np.arange(3) + member} for member in range(members)]))
    assert {member: tree["row"].tolist() for member, tree in own.items()} == {
        member: [member, member + 1, member + 2] for member in range(members)
    }
