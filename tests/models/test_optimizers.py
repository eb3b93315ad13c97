import pytest
import torch
from torch.optim import lr_scheduler
from trainers import same_bits, small_trainer

from disweep.common.errors import InputError
from disweep.models import Batch, Objective
from disweep.models.training.optimizers import OptimizerSpec

CONFIGURED = {"lr": 0.01, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0}


def cosine(optimizer):
    return lr_scheduler.CosineAnnealingLR(optimizer, T_max=5)


def one_cycle(optimizer):
    return lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=10)


CASES = [
    (torch.optim.Adam, {"weight_decay": 0.1}, None),
    (torch.optim.AdamW, {"weight_decay": 0.1}, None),
    (torch.optim.Adam, {"amsgrad": True}, one_cycle),
    (torch.optim.SGD, {"lr": 1e-4, "momentum": 0.9}, cosine),
    (torch.optim.NAdam, {}, None),
    (torch.optim.Adagrad, {"eps": 1e-8}, cosine),
]


def after(steps, trainer):
    for _ in range(steps):
        trainer.update()
    return trainer.snapshot()


@pytest.mark.parametrize(("kind", "settings", "schedule"), CASES)
def test_an_optimizer_steps_as_torchs_own_loop_and_resumes_to_the_same_bits(kind, settings, schedule):
    def trainer():
        return small_trainer("beta_vae", optimizer=OptimizerSpec(kind, CONFIGURED | settings, schedule))

    whole, resumed, twin = trainer(), trainer(), small_trainer("beta_vae")
    resumed.restore(after(2, trainer()))
    assert same_bits(after(2, resumed), after(4, whole))

    optimizer = kind(twin.vae.parameters(), **{"lr": 0.01, **settings})
    scheduler = schedule and schedule(optimizer)
    for _ in range(4):
        twin.vae(twin.batches.draw(twin.step))["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
        if scheduler:
            scheduler.step()
    torch.testing.assert_close(whole.vae.state_dict(), twin.vae.state_dict(), rtol=1e-3, atol=2e-4)


def test_weight_decay_leaves_the_objectives_parameters_alone():
    plain, decayed = (
        after(
            1,
            small_trainer(
                "factor_vae", optimizer=OptimizerSpec(torch.optim.AdamW, CONFIGURED | {"weight_decay": d})
            ),
        )
        for d in (0, 1)
    )
    changed = {name.partition(".")[0] for name in plain if not torch.equal(plain[name], decayed[name])}
    assert changed == {"network"}


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (OptimizerSpec(torch.optim.SGD, CONFIGURED | {"betas": (0.5, 0.9)}), "betas"),
        (OptimizerSpec(torch.optim.Adam, CONFIGURED | {"momentum": 0.9}), "momentum"),
        (OptimizerSpec(torch.optim.Adam, CONFIGURED | {"capturable": True}), "Remove the key"),
        (OptimizerSpec(torch.optim.LBFGS, CONFIGURED), "closure"),
        (OptimizerSpec(torch.optim.Adam, CONFIGURED, lr_scheduler.ReduceLROnPlateau), "metrics"),
    ],
)
def test_settings_that_do_not_fit_are_refused(recipe, message):
    with pytest.raises(InputError, match=message):
        recipe.check(steps=10)


def test_a_schedule_that_ends_before_the_run_is_refused():
    recipe = OptimizerSpec(torch.optim.Adam, CONFIGURED, one_cycle)
    recipe.check(steps=10)
    with pytest.raises(InputError, match="total steps"):
        recipe.check(steps=20)


def test_the_gaussian_likelihood_is_the_squared_error_of_the_pixels():
    images = torch.tensor([0.0, 1.0, 0.25, 0.5]).view(2, 1, 1, 2)
    batch = Batch(images, None, None, None, likelihood="gaussian")
    assert batch.reconstruction_loss(torch.zeros_like(images)).item() == (0.25 + 0.25 + 0.0625) / 2


class WarmUp(torch.optim.Adam):
    count = 0

    def step(self):
        self.count += 1
        self.state["k"] = self.state.get("k", 0) + 1
        self.param_groups[0]["lr"] = 1e-3 * self.count * self.state["k"]
        super().step()


class Wrapper(torch.optim.SGD):
    def __init__(self, parameters, lr):
        super().__init__(parameters, lr=lr)
        self.inner = torch.optim.Adam(parameters, lr=lr)

    def step(self):
        self.inner.step()


@pytest.mark.parametrize(("kind", "is_kept"), [(WarmUp, True), (Wrapper, False)])
def test_an_optimizers_own_state_is_kept_or_named(kind, is_kept, caplog):
    whole, resumed = (
        small_trainer("beta_vae", optimizer=OptimizerSpec(kind, {"lr": 1e-3})) for _ in range(2)
    )
    resumed.restore(after(2, whole))
    assert same_bits(after(2, whole), after(2, resumed)) == is_kept
    assert ("resumes without `optimizer.inner`" in caplog.text, "resumes" in caplog.text) == (
        not is_kept,
    ) * 2


class Staged(Objective):
    def __init__(self):
        super().__init__()
        self.early, self.late = torch.nn.Parameter(torch.ones(())), torch.nn.Parameter(torch.ones(()), False)

    def regularizer(self, posterior):
        if posterior.step == 1:
            self.early.requires_grad_(False)
            self.late.requires_grad_(True)
        return posterior.kl + self.early + self.late


def test_freezing_outlasts_a_resume_and_unfreezing_what_no_optimizer_has_is_named(caplog):
    whole, resumed = small_trainer(Staged()), small_trainer(Staged())
    resumed.restore(after(2, whole))
    assert same_bits(after(2, whole), after(2, resumed))
    assert "`objective.late` was frozen when training began" in caplog.text
