"""The study's programs, compiled for H100s that are not there: `make test-gpu-compile`."""

import functools
import math
import re

import jax
import numpy as np
import pytest
from conftest import planned
from jax.experimental import topologies
from jax.sharding import NamedSharding, SingleDeviceSharding
from jax.sharding import PartitionSpec as P

from fundus_jax.attribution import gradients
from fundus_jax.models import network
from fundus_jax.runtime import machine
from fundus_jax.spec import cost
from fundus_jax.training import ensemble, extraction, groups, layout, learners, step

pytestmark = pytest.mark.gpu_compile

MEMORY = 80e9
# An H100 SXM, in XLA's terms
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 12 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 84942979072 memory_bandwidth: 3352320000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_core_limit: 65536 registers_per_block_limit: 65536 shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}"""
COLLECTIVES = "all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter"


@pytest.fixture
def become(monkeypatch):
    def forget():
        ensemble._lift.cache_clear()
        network.network.cache_clear()

    def platform(name):
        monkeypatch.setattr(jax, "default_backend", lambda: name)
        monkeypatch.setattr(layout, "device_memory", lambda: MEMORY)
        forget()

    yield platform
    forget()


def shaped(tree, sharding=None, lead=()):
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((*lead, *leaf.shape), leaf.dtype, sharding=sharding), tree
    )


def record(side):
    shapes = {"disc": 2, "ellipses": (2, 4), "box": 4}
    shapes |= dict.fromkeys(("disc_diameter", "field_radius", "target"), ())
    numbers = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return {"image": np.zeros((side, side, 3), np.uint8), "eye": np.int32(0), **numbers}


def state_of(member):
    start = functools.partial(step.initial_state, seed=0, learning_rate=0, epochs=50)
    shapes = learners.learner_of(member).network.shapes
    return jax.eval_shape(start, shapes, learners.variants_of(member.view)[0])


def kernels(text):
    """The result's and the operands' shapes of each instruction that runs by itself."""
    entry = text[text.index("\nENTRY ") :]
    lines = re.findall(r"^\s*(?:ROOT )?%(\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", entry, re.M)
    shapes = {name: result for name, result, *_ in lines}
    for _, result, kind, operands, rest in lines:
        if kind not in ("parameter", "constant", "bitcast", "tuple", "get-tuple-element"):
            yield result, [shapes[name] for name in re.findall(r"%([\w.-]+)", operands)], rest


def sizes(shape):
    return [int(size) for size in re.findall(r"\d+", re.search(r"\[(.*?)\]", shape)[1])]


def traffic(text):
    """Bytes read and written. An s8 array is only the workspace that cuBLAS is offered."""
    return sum(
        math.prod(sizes(array)) * int(bits or 8) / 8
        for result, operands, _ in kernels(text)
        for array, bits in re.findall(r"(\b[a-z]+(\d*)\[[\d,]*\])", " ".join([result, *operands]))
        if not array.startswith("s8[")
    )


def arithmetic(text):
    """Of cuDNN's and cuBLAS's calls."""
    total = 0
    for result, operands, rest in kernels(text):
        if "__cudnn$conv" in rest:
            output, (first, second) = sizes(result), map(sizes, operands[:2])
            features = (
                second if "BackwardFilter" in rest else first if "BackwardInput" in rest else output
            )
            kernel = output if "BackwardFilter" in rest else second
            total += 2 * math.prod(features) * math.prod(kernel[1:])
        elif "__cublas" in rest:
            summed = re.findall(
                r"\d+", re.search(r'"lhs_contracting_dimensions":\[(.*?)\]', rest)[1]
            )
            depth = math.prod(sizes(operands[0])[int(axis)] for axis in summed)
            total += 2 * math.prod(sizes(result)) * depth
    return total


def compiled(side, count, alone=False):
    """The first group with this input size, as the default layout has it on so many devices."""
    found = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology=f"1x1x{count}"
    )
    members = [member for member in planned("roar.py:all").members if member.view.side == side]
    first, plan = members[0], groups.layout_for(members[0], found.devices)
    size = 1 if alone else min(plan.group_size(), sum(one.task == first.task for one in members))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "local_devices", lambda: found.devices)
        group = ensemble.Ensemble(size, plan.batch_parts(size), found.devices)
    mesh, lone = group._mesh, SingleDeviceSharding(found.devices[0])
    state = group.stacked_shapes(state_of(first)) if mesh else shaped(state_of(first), lone)
    batch = shaped(record(512), NamedSharding(mesh, P(ensemble.DATA)) if mesh else lone, (16,))
    lowered = group.stepper(learners.learner_of(first)).lower(state, batch, 1)
    program = lowered.compile({"xla_gpu_autotune_level": 0})
    memory, text, here = program.memory_analysis(), program.as_text(), -(-size // count)
    needed = memory.temp_size_in_bytes + memory.argument_size_in_bytes
    print(
        f"{size} members at {side} px on {count}: each {arithmetic(text) / here / 1e9:.0f} GFLOP "
        f"and {traffic(text) / here / 1e9:.1f} GB; {needed / 1e9:.1f} GB of memory"
    )
    assert needed < layout.USABLE * MEMORY
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "accelerators", lambda: ["H100"])
        assert here * cost.member_bytes(first) == pytest.approx(needed, rel=0.2)
    assert not re.search(r"feature_group_count=([2-9]|\d\d)", text)
    assert plan.batch_parts(size) > 1 or not re.search(COLLECTIVES, text)
    return arithmetic(text) / here, traffic(text) / here


@pytest.mark.parametrize(("side", "count"), [(512, 8), (128, 1)])
def test_a_member_of_a_group_costs_what_a_lone_one_does(become, side, count):
    become("gpu")
    (work, moved), (lone_work, _) = compiled(side, count), compiled(side, 1, alone=True)
    assert work == pytest.approx(lone_work, rel=0.02) and moved < 30e9


def test_the_step_prediction_saliency_and_the_probe_export_for_tpus(become):
    become("tpu")
    member, frozen = (planned(f"roar.py:glaucoma{word}").members[1] for word in ("", ",probe"))
    state, batch = state_of(member), shaped(record(512), lead=(16,))
    learner, vit = learners.learner_of(member), learners.learner_of(frozen)
    given = vit.network.shapes, shaped(record(224), lead=(16,)), state.variant
    patches, visible, positions = jax.eval_shape(
        functools.partial(extraction._patches, vit), *given
    )
    programs = [
        (step.train_step, learner, state, batch, 1),
        (step.predict_step, learner, (state.weights, state.variant), batch),
        (gradients.saliency_step, learner, (state.weights, state.variant), batch),
        (extraction._patches, vit, *given),
        (extraction._encode, vit.network, given[0], patches, positions, visible),
    ]
    for work, constant, *arrays in programs:
        export = jax.export.export(jax.jit(functools.partial(work, constant)), platforms=["tpu"])
        assert "bf16" in export(*arrays).mlir_module()
