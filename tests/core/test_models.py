"""One contract that every model in the catalogue keeps."""

import numpy as np
import pytest
import safetensors.numpy
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from bdx.core.jobs import Job
from bdx.core.network import Task
from bdx.core.splits import split
from bdx.core.training.cost import cost_of
from bdx.core.training.devices import open_device
from bdx.core.training.inputs import InputStore, transform_for
from bdx.core.training.loop import Bench, Stepper
from bdx.core.training.pack import train
from bdx.core.training.run import build, restore
from support.data import catalogue, dataset_of, setup_of, small_signals

NETWORKS = [name for name, model in catalogue().items() if model.trains]


def small_setup(name, dataset, **changes):
    model = catalogue()[name]
    if model.input == "scalogram":
        changes |= {
            "window_seconds": 0.04,
            "scales": 16,
            "columns": 16,
            "lowest_hz": 800,
            "batch_size": 8,
            "augment": False,
        }
    elif model.trains:
        changes |= {"window": max(model.shortest_window, 256), "batch_size": 8}
    return setup_of(dataset, name, **changes)


@pytest.mark.parametrize("name", catalogue())
def test_it_learns_simulated_faults_and_gives_the_same_probabilities_once_stored(name):
    trains = name in NETWORKS
    dataset, samples = dataset_of(small_signals(bearings=1, seconds=3.0 if name == "wdcnn" else 0.6))
    setup = small_setup(name, dataset, **({"epochs": 9 if name == "cwt-hybrid" else 5} if trains else {}))

    (outcome,) = train([Job(setup)], samples)

    if trains:
        assert outcome.result.test.accuracy > 0.6  # chance is 0.25
    else:
        assert outcome.result.test.fault_auroc == 0.5
    stored = safetensors.numpy.load(outcome.artifacts["predictions"])
    windows = [
        samples(dataset.recordings[position].digest)[offset : offset + setup.windows.length]
        for position, offset in zip(stored["recording"], stored["offset"], strict=True)
    ]
    with torch.no_grad():
        inputs = transform_for(setup.settings.input, dataset.rate)(torch.tensor(np.array(windows)))
        again = restore(setup, outcome.artifacts["weights"])(inputs).softmax(1)
    assert again.numpy() == pytest.approx(stored["probabilities"], abs=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_its_step_never_reads_a_value_on_the_host(name):
    """Which a CUDA graph can't capture."""

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            seen.add(operation.__name__.partition(".")[0])
            return operation(*args, **(kwargs or {}))

    seen = set()
    dataset, samples = dataset_of(small_signals())
    setup, device = small_setup(name, dataset), open_device()
    inputs, sides = InputStore(device, samples).get(setup), split(setup.windows, setup.protocol, 0)
    bench = Bench(device=device, lane=device.lane(0), windows=setup.windows, inputs=inputs, split=sides, seed=0)
    step = Stepper(build(setup), setup.settings.recipe, bench)
    step.start_epoch(sides.train, 1e-3)
    step()
    with Recorder():
        step()
    assert "_fused_adam_" in seen
    assert not seen & {"_local_scalar_dense", "nonzero", "lift_fresh", "equal"}


def cost(name, classes=4):
    model = catalogue()[name]
    return cost_of(model, Task(classes=classes, rate=12_000, settings=model.settings()))


def test_parameter_counts_match_the_papers():
    assert cost("wdcnn", classes=10).parameters == 54_510
    # Keras has one bias in an LSTM where torch has two, and counts batch normalisation's statistics.
    assert cost("cnn-lstm").parameters - 4 * 128 + 2 * (64 + 128) == 215_236
    assert cost("qucnn-lstm-transformer").parameters == pytest.approx(249_000, rel=0.02)
    residual_block = 3 * (3 * 64 * 64 + 64 + 2 * 64)
    assert cost("cwt-hybrid").parameters - residual_block == 1_419_588  # its Table 1, layer by layer


def test_flops_include_the_lstm():
    convolutions = 1024 * 64 * 5 + 512 * 128 * 64 * 5
    lstm = 256 * 4 * 128 * (128 + 128)
    dense = 256 * 128 + 128 * 64 + 64 * 4
    assert cost("cnn-lstm").flops == 2 * (convolutions + lstm + dense)
