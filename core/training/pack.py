"""Trains the jobs of one setup together, as many at a time as the device has memory for."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence

from ..jobs import Job
from ..recordings import SampleSource
from .devices import FOOTPRINT_MARGIN, Device, Lane, open_device
from .inputs import Inputs, InputStore
from .loop import Turn
from .run import Outcome, run, seed_of


def run_pack(jobs: Sequence[Job], inputs: Inputs, device: Device) -> Iterator[tuple[int, Turn | Outcome | Exception]]:
    """Yield each job's news, with its place in `jobs`. A job ends with its outcome or its error.

    An error that spoils the device is raised instead, since it ends every job.
    """
    waiting = deque(enumerate(jobs))
    running: dict[int, tuple[Lane, Generator[Turn, None, Outcome]]] = {}
    free = device.free_memory()
    width = None  # unknown until the first job shows how much memory it takes
    while waiting or running:
        while waiting and len(running) < (width or 1):
            index, job = waiting.popleft()
            lane = device.lane(seed_of(job, "steps"))
            running[index] = lane, run(job, inputs, device, lane)
        for index, (lane, turns) in list(running.items()):
            try:
                with lane.turn():
                    news = next(turns)
            except StopIteration as end:
                news = end.value
            except Exception as error:
                if device.is_spoilt_by(error):
                    raise
                news = error
            if width is None and lane.warm:
                width = max(free // (FOOTPRINT_MARGIN * max(free - device.free_memory(), 1)), 1)
            if isinstance(news, Outcome | Exception):
                with lane.turn():
                    deque(lane.settle(), maxlen=0)  # its memory may not go while work on it is queued
                del running[index]
            yield index, news


def train(jobs: Sequence[Job], samples: SampleSource, device: Device | None = None) -> list[Outcome]:
    """Run jobs of one setup here and now, with no database."""
    device = device or open_device()
    outcomes = {}
    for index, news in run_pack(jobs, InputStore(device, samples).get(jobs[0].setup), device):
        if isinstance(news, Exception):
            raise news
        if isinstance(news, Outcome):
            outcomes[index] = news
    return [outcomes[index] for index in range(len(jobs))]
