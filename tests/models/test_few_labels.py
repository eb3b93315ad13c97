import json
import math

import pytest
import torch
from trainers import small_trainer

from disweep.common.few_labels import _MOST_VALUES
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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xent", math.log(2) + math.log(1 + math.e**2) - 2 * 0.75),
        ("l2", 1),
        ("cov", 3**2),
        (
            "embed",
            (math.log(2 + 2 * math.exp(8 / 9)) + math.log(sum(map(math.exp, (-8, -40 / 9, -16 / 9, 0))))) / 2,
        ),
    ],
)
def test_the_regularisers_by_hand(name, expected):
    mean = torch.tensor([[0.0, 1.0], [2.0, 5.0]])
    found = terms_of(mean, [[0], [3]], [4], sup_regularizer=name)["supervised"]
    assert found.item() == pytest.approx(expected)


def test_embed_has_a_point_for_each_value_of_the_largest_factor():
    losses = [
        terms_of(torch.ones(1, 1), [[value]], [_MOST_VALUES], sup_regularizer="embed")["loss"]
        for value in (_MOST_VALUES - 1, 0)
    ]
    assert 0 < losses[0] < losses[1] < math.inf


@pytest.mark.parametrize(("plain", "method"), [("beta_vae", "s2_beta_vae"), ("factor_vae", "s2_factor_vae")])
def test_the_loss_is_the_plain_models_plus_the_weighted_term(plain, method):
    trainer = small_trainer(method)
    objective, network, batch = (
        trainer.vae.objective,
        trainer.vae.network,
        trainer.batches.draw(torch.tensor(9)),
    )
    expected = type(small_trainer(plain).vae.objective).loss(objective, network, batch)
    found = objective.loss(network, batch)
    expected["loss"] = expected["loss"] + 4 * found.pop("supervised")
    torch.testing.assert_close(found, expected)


def test_the_baselines_reconstruction_does_not_reach_the_encoder():
    trainer = small_trainer("supervised")
    terms, parameters = trainer.vae(trainer.batches.draw(trainer.step)), list(trainer.vae.parameters())
    decoder, encoder = (
        {
            i
            for i, grad in enumerate(torch.autograd.grad(terms[name], parameters, allow_unused=True))
            if grad is not None
        }
        for name in ("reconstruction", "supervised")
    )
    assert decoder and encoder and not decoder & encoder
    assert "kl" not in terms
