import json

import pytest
import torch

from disweep.models import Batch
from disweep.models.weak import GVAE, MLVAE, AdaGVAE, AdaMLVAE

CASES = {"gvae": GVAE, "ml_vae": MLVAE, "ada_gvae": AdaGVAE, "ada_ml_vae": AdaMLVAE}


class GivenPosteriors:
    def __init__(self, mean, logvar, decoder):
        self.mean, self.logvar, self.decoder = mean, logvar, decoder

    def encode(self, images):
        return self.mean.flatten(0, 1), self.logvar.flatten(0, 1)

    def decode(self, z):
        return (z @ self.decoder).reshape(len(z), 1, 2, 2)


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "followups/weak.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_sharing_the_loss_and_its_gradients_are_the_authors(reference, case):
    mean, logvar, noise, decoder, pixels, changed = (
        torch.tensor(reference[key]) for key in ("mean", "logvar", "noise", "decoder", "pixels", "changed")
    )
    objective = CASES[case](reference["beta"])
    found = dict(zip(("mean", "logvar"), objective.share(mean, logvar, changed), strict=True))
    batch = Batch(pixels.reshape(-1, 1, 2, 2), noise.flatten(0, 1), None, torch.tensor(0), changed)
    found |= objective.loss(GivenPosteriors(mean.requires_grad_(), logvar.requires_grad_(), decoder), batch)
    found["grad_mean"], found["grad_logvar"] = torch.autograd.grad(found["loss"], (mean, logvar))
    expected = {key: torch.tensor(value) for key, value in reference["cases"][case].items()}
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_the_adaptive_choice_is_the_authors(reference):
    shared = AdaGVAE(1).shared(torch.tensor(reference["mean"]), torch.tensor(reference["logvar"]), None)
    assert (~shared).int().tolist() == reference["ada_keeps_own"]


def test_the_joint_posteriors_by_hand():
    mean, logvar = torch.tensor([0.0, 4.0]), torch.tensor([1.0, 3.0]).log()
    for kind, expected in ((GVAE, [2, 2]), (MLVAE, [1, 1.5])):
        joint_mean, joint_logvar = kind(1).joint(mean, logvar)
        assert [joint_mean, joint_logvar.exp()] == pytest.approx(expected)


def test_adaptive_sharing_cuts_at_the_midpoint_and_shares_all_of_a_tie():
    second = torch.tensor([[0.0, 2.8, 2.9, 4.0], [1.0, 1.0, 1.0, 1.0]])
    mean = torch.stack([torch.zeros(2, 4), second])
    shared = AdaGVAE(1).shared(mean, torch.zeros_like(mean), None)
    assert shared.tolist() == [[True, True, False, False], [True] * 4]


@pytest.mark.parametrize("kind", CASES.values())
def test_very_narrow_posteriors_keep_finite_gradients(kind):
    mean = torch.tensor([[[0.0, 1.0]], [[0.5, 1.0]]], requires_grad=True)
    logvar = torch.full((2, 1, 2), -60.0, requires_grad=True)
    sum(each.sum() for each in kind(1).share(mean, logvar, torch.tensor([0]))).backward()
    assert mean.grad.isfinite().all() and logvar.grad.isfinite().all()
