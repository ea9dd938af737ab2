import pytest
import torch

from bdx.core.jobs import Job
from bdx.core.training.devices import open_device
from bdx.core.training.pack import train
from support.data import catalogue, dataset_of, setup_of, small_signals

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("name", catalogue())
def test_a_job_ends_the_same_plain_graphed_and_inside_a_pack(name):
    dataset, samples = dataset_of(small_signals(3, 4.0))
    setup = setup_of(dataset, name, **({"epochs": 3} if catalogue()[name].trains else {}))
    jobs = [Job(setup, fold) for fold in range(4)]
    (plain,) = train(jobs[2:3], samples, open_device("cuda:0", graphs=False))
    (graphed,) = train(jobs[2:3], samples, open_device("cuda:0"))
    packed = train(jobs, samples, open_device("cuda:0"))[2]
    assert graphed.result.provenance["graphs"]
    assert packed.artifacts == graphed.artifacts == plain.artifacts


def test_bfloat16_scores_as_float32_does():
    dataset, samples = dataset_of(small_signals(3, 4.0))
    means = []
    for mixed in (True, False):
        setup = setup_of(dataset, "qucnn-lstm-transformer", epochs=8, mixed_precision=mixed)
        outcomes = train([Job(setup, fold) for fold in range(5)], samples, open_device("cuda:0"))
        means.append(sum(outcome.result.test.accuracy for outcome in outcomes) / 5)
    assert means[0] == pytest.approx(means[1], abs=0.02)
    assert means[0] > 0.9
