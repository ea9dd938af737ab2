"""One job from its split to its result."""

import platform
import time
from collections.abc import Generator
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

from ..identity import seed_from
from ..jobs import Artifacts, Job, Result, Setup
from ..network import Classifier, Estimator, Network, Task
from ..splits import check, split
from .devices import Device, Lane
from .inputs import Inputs
from .loop import Bench, Turn, fit


@dataclass(frozen=True)
class Outcome:
    result: Result
    artifacts: Artifacts


def build(setup: Setup) -> Classifier:
    """A setup's model, untrained and on the CPU."""
    task = Task(classes=len(setup.dataset.classes), rate=setup.dataset.rate, settings=setup.settings)
    return setup.model.load()(task)


def restore(setup: Setup, weights: bytes) -> Classifier:
    """A trained model, from a job's stored weights."""
    model = build(setup)
    model.load_state_dict(safetensors.torch.load(weights))
    return model.eval()


def seed_of(job: Job, purpose: str) -> int:
    return seed_from(purpose, job.fold, job.seed)


def run(job: Job, inputs: Inputs, device: Device, lane: Lane) -> Generator[Turn, None, Outcome]:
    started = time.perf_counter()
    setup, recipe, windows = job.setup, job.setup.settings.recipe, job.setup.windows
    sides = split(windows, setup.protocol, job.fold)
    check(windows, setup.protocol, sides)
    bench = Bench(device=device, lane=lane, windows=windows, inputs=inputs, split=sides, seed=seed_of(job, "order"))
    # Drawn on the CPU, so that a job starts from the same weights on every device.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed_of(job, "weights"))
        model = build(setup).to(device.torch)

    curve = []
    if isinstance(model, Estimator):
        model.fit(inputs.values, inputs.labels, bench.rows(sides.train))
    else:
        assert isinstance(model, Network) and recipe
        curve = yield from fit(model, recipe, bench)
    validation = yield from bench.predict(model, sides.validation, 1.0)
    test = yield from bench.predict(model, sides.test, 1.0)

    weights = {name: value.detach().cpu().contiguous().clone() for name, value in model.state_dict().items()}
    predictions = {
        "recording": windows.recording[sides.test].astype(np.int32),
        "offset": windows.place[sides.test] * windows.length,
        "label": windows.label[sides.test].astype(np.int32),
        "probabilities": test,
    }
    result = Result(
        test=bench.score(sides.test, test),
        validation=bench.score(sides.validation, validation),
        curve=curve,
        seconds=time.perf_counter() - started,
        provenance={
            "bdx": _VERSION,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
            "device": device.name,
            "threads": torch.get_num_threads(),
            "graphs": device.graphs,
            "precision": "bfloat16" if recipe and recipe.mixed_precision and device.has_bfloat16 else "float32",
            "windows": {"train": len(sides.train), "validation": len(sides.validation), "test": len(sides.test)},
        },
    )
    return Outcome(
        result, {"weights": safetensors.torch.save(weights), "predictions": safetensors.numpy.save(predictions)}
    )


_VERSION = version("bdx")
