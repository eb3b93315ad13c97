import json

import pytest
import torch

from disweep.models import Batch, Objective
from disweep.models.few_labels import SemiSupervised


class ImagesAreMeans:
    def encode(self, images):
        return images, torch.zeros_like(images)


class NoLoss(Objective):
    def loss(self, network, batch):
        return {"loss": torch.zeros(())}


class OnlyLabels(SemiSupervised, NoLoss):
    pass


def terms_of(mean, values, sizes, step=0, **settings):
    objective = OnlyLabels(**{"gamma_sup": 1, **settings})
    objective.setup(mean.shape[1])
    labels = torch.stack(torch.broadcast_tensors(torch.as_tensor(values), torch.tensor(sizes)), 2)
    return objective.loss(ImagesAreMeans(), Batch(None, None, None, torch.tensor(step), labels, mean))


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "followups/few_labels.json").read_text())


@pytest.mark.parametrize("name", ["xent", "l2", "cov", "embed"])
def test_the_regularisers_are_the_authors(reference, name):
    given = torch.tensor(reference["mean"]), reference["labels"], reference["factor_sizes"]
    found = terms_of(*given, sup_regularizer=name, sup_sigma=reference["embed"]["sigma"])["supervised"]
    assert found.item() == pytest.approx(reference["regularizer"][name], rel=1e-4)


def test_the_gradient_of_xent_is_the_authors(reference):
    mean = torch.tensor(reference["mean"], requires_grad=True)
    terms_of(mean, reference["labels"], reference["factor_sizes"])["loss"].backward()
    torch.testing.assert_close(mean.grad, torch.tensor(reference["grad_xent"]), rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("schedule", ["anneal", "fine_tune"])
def test_the_schedules_are_the_authors(reference, schedule):
    given = reference["schedules"]
    settings = {"gamma_sup": given["gamma_sup"], "sup_schedule": schedule, "sup_steps": given["threshold"]}
    terms = [terms_of(torch.ones(1, 1), [[0]], [2], step, **settings) for step in given["steps"]]
    assert [(each["loss"] / each["supervised"]).item() for each in terms] == pytest.approx(given[schedule])
