"""Where jobs run: plainly, one after another, or on CUDA, side by side with a graph and a stream each."""

import os
import platform
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from ..errors import BdxError

Step = Callable[[], None]

EAGER_STEPS = 3
"""A capture needs a few plain steps before it. They count as training."""
CPU_INPUTS = 2**29
"""Larger inputs are read from a file, whose pages the trainers of a machine share."""
FOOTPRINT_MARGIN = 3
"""A job's memory peaks at no more than about this many times its step's: it also scores, in float32."""


class Lane:
    """One job's share of a device: its random state, and its way to run a step."""

    warm = False
    """Whether the job has taken the memory that its steps need."""
    graphs = False
    burst = 1
    """Steps that it queues before another job has a turn."""

    def __init__(self, seed: int) -> None:
        # The job runs alone, so the global state is its own.
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        if torch.backends.mps.is_available():
            torch.mps.manual_seed(seed)

    @contextmanager
    def turn(self) -> Iterator[None]:
        """All of the job's work on the device happens inside this."""
        yield

    def run(self, step: Step) -> None:
        """Run a step, which may change its tensors only in place."""
        step()

    def settle(self) -> Iterator[None]:
        """Give way to other jobs until all that this one has queued is done."""
        yield from ()


class Device:
    transform_samples = 2**14
    """How many samples to transform at once. On a CPU, few enough to stay in its cache."""
    has_bfloat16 = False
    graphs = False

    def __init__(self, place: str, memory: int | None = None) -> None:
        self.limit = memory or 4 * CPU_INPUTS
        self.torch = torch.device(place)
        kind = torch.backends.cpu.get_cpu_capability() if self.torch.type == "cpu" else self.torch.type
        self.name = f"{platform.machine()} {kind}"

    def lane(self, seed: int, *, graphs: bool = True) -> Lane:
        return Lane(seed)

    def room_for_inputs(self) -> int:
        return min(self.limit // 4, CPU_INPUTS)

    def insist_on_repeatable(self, insist: bool) -> None:
        """Whether a kernel that doesn't repeat bit for bit is an error, or only a line in the log."""

    def free_memory(self) -> int:
        """What jobs can still take. Only a device whose lanes get warm is asked to share it out."""
        return 0

    def is_spoilt_by(self, error: Exception) -> bool:
        """Whether the process must be replaced after this error."""
        return isinstance(error, MemoryError)

    def is_crowded(self) -> bool:
        """Whether other processes hold a real share of the memory."""
        return False


class CudaLane(Lane):
    burst = 8

    def __init__(self, seed: int, device: "CudaDevice", *, graphs: bool) -> None:
        super().__init__(seed)
        self.graphs = graphs
        self.default = torch.cuda.default_generators[device.index]
        self.generator = torch.Generator(device.torch).manual_seed(seed)
        self.stream = torch.cuda.Stream()
        self.stream.wait_stream(torch.cuda.current_stream())
        self.graph: torch.cuda.CUDAGraph | None = None
        self.step: Step | None = None
        self.steps = 0

    @contextmanager
    def turn(self) -> Iterator[None]:
        # Dropout draws from the default generator. Unswapped, a job would depend on its neighbours.
        previous = self.default.graphsafe_get_state()
        self.default.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            self.default.graphsafe_set_state(previous)

    def run(self, step: Step) -> None:
        if step is not self.step:
            self.step, self.steps, self.graph = step, 0, None
        if self.steps == EAGER_STEPS:
            self.warm = True
            if self.graphs:
                self.graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self.graph, stream=self.stream):
                    step()  # recorded, not run
        self.steps += 1
        if self.graph:
            self.graph.replay()
        else:
            step()

    def settle(self) -> Iterator[None]:
        while not self.stream.query():
            yield


class CudaDevice(Device):
    transform_samples = 2**19

    def __init__(self, place: str, *, graphs: bool, memory: int | None) -> None:
        # cuBLAS repeats its results across streams only with this, which it reads as it starts.
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        torch.utils.deterministic.fill_uninitialized_memory = False  # pyright: ignore[reportAttributeAccessIssue]
        self.index = torch.device(place).index or 0
        self.torch = torch.device("cuda", self.index)
        torch.cuda.set_device(self.index)
        properties = torch.cuda.get_device_properties(self.index)
        self.name, self.total = properties.name, properties.total_memory
        self.graphs = graphs
        self.has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        self.limit = min(memory or self.total, self.total)
        torch.cuda.set_per_process_memory_fraction(self.limit / self.total, self.index)

    def lane(self, seed: int, *, graphs: bool = True) -> Lane:
        return CudaLane(seed, self, graphs=graphs and self.graphs)

    def room_for_inputs(self) -> int:
        return self.free_memory() // 2

    def insist_on_repeatable(self, insist: bool) -> None:
        torch.use_deterministic_algorithms(True, warn_only=not insist)

    def free_memory(self) -> int:
        torch.cuda.empty_cache()
        return min(torch.cuda.mem_get_info()[0], self.limit - torch.cuda.memory_reserved())

    def is_spoilt_by(self, error: Exception) -> bool:
        return not isinstance(error, BdxError)  # a CUDA error, or a capture left open, fails all later work

    def is_crowded(self) -> bool:
        own_context = 2**30
        others = self.total - torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved() - own_context
        return others > max(0.05 * self.total, self.total - self.limit)


def open_device(place: str = "cpu", *, graphs: bool = True, memory: int | None = None) -> Device:
    if place.startswith("cuda"):
        return CudaDevice(place, graphs=graphs, memory=memory)
    return Device(place, memory)
