import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from disweep.common.errors import InputError
from disweep.metrics.entangling import Entangler

PRIORS = {
    "uniform": [stats.uniform(-at, 1 + at) for at in range(6)],
    "isotropic": [stats.norm()] * 6,
    "anisotropic": [stats.norm(at, 4.0 ** (at - 2)) for at in range(6)],
    "mixed": [stats.expon(), stats.t(3), stats.beta(2, 5), stats.logistic(), stats.lognorm(1), stats.norm()],
}
every_prior = pytest.mark.parametrize("prior", PRIORS)
any_map = given(dimensions=st.integers(2, 6), alpha=st.floats(0.01, 0.49), seed=st.integers(0, 999))


def draw(marginals, rows, seed):
    random = np.random.default_rng(seed)
    return np.column_stack([marginal.rvs(rows, random_state=random) for marginal in marginals])


@every_prior
@any_map
def test_it_is_its_own_inverse(prior, dimensions, alpha, seed):
    f = Entangler(PRIORS[prior][:dimensions], alpha)
    z = draw(f.marginals, 50, seed)
    assert not np.allclose(f(z), z, atol=0.01)
    np.testing.assert_allclose(f(f(z)), z, rtol=1e-7, atol=1e-8)


@every_prior
@any_map
def test_the_jacobian_has_no_zero_and_carries_the_density_onto_itself(prior, dimensions, alpha, seed):
    f = Entangler(PRIORS[prior][:dimensions], alpha)
    z = draw(f.marginals, 50, seed)
    jacobian = f.jacobian(z)
    assert np.isfinite(jacobian).all() and (jacobian != 0).all()

    def log_density(points):
        return sum(marginal.logpdf(column) for marginal, column in zip(f.marginals, points.T, strict=True))

    np.testing.assert_allclose(log_density(f(z)) + np.linalg.slogdet(jacobian)[1], log_density(z), atol=1e-6)


@every_prior
def test_the_jacobian_is_the_derivative(prior):
    f = Entangler(PRIORS[prior])
    z = draw(f.marginals, 20, seed=0)
    slopes = np.stack([(f(z + step) - f(z - step)) / 2e-7 for step in 1e-7 * np.eye(6)], axis=-1)
    np.testing.assert_allclose(slopes, f.jacobian(z), rtol=1e-3)


@every_prior
def test_samples_keep_their_marginals_and_stay_independent(prior):
    f = Entangler(PRIORS[prior][:3])
    mixed = f(draw(f.marginals, 20_000, seed=0))
    quantiles = np.column_stack([marginal.cdf(x) for marginal, x in zip(f.marginals, mixed.T, strict=True)])
    assert stats.kstest(quantiles, "uniform").pvalue.min() > 0.001
    cells, _ = np.histogramdd(quantiles, bins=5, range=[(0, 1)] * 3)
    assert stats.chisquare(cells.ravel()).pvalue > 0.001


def test_a_gaussians_map_is_the_closed_form_far_into_both_tails():
    means, deviations = np.array([1, -2, 0]), np.array([3, 1, 0.1])
    f = Entangler([stats.norm(*pair) for pair in zip(means, deviations, strict=True)], alpha=0.2)
    v = np.sqrt([0.2, 0.4, 0.4])
    standard = np.array([[0, 0, 0], [0.3, -1, 2], [30, 0, 0], [-20, 20, 9]])
    expected = means + deviations * (standard - 2 * np.outer(standard @ v, v))
    np.testing.assert_allclose(f(means + deviations * standard), expected, rtol=1e-10, atol=1e-12)


def test_points_at_the_very_edge_of_a_bounded_prior_stay_inside():
    f = Entangler([stats.uniform()] * 3)
    mixed = f([[1e-300, 1e-300, 1e-300], [1 - 1e-16, 1e-200, 0.5]])
    assert ((mixed > 0) & (mixed < 1)).all()
    assert np.isfinite(f(mixed)).all()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Entangler([stats.norm()]), "two or more"),
        (lambda: Entangler([stats.norm()] * 2, alpha=0.5), "strictly between"),
        (lambda: Entangler([stats.norm(), stats.poisson(2)]), "Marginal 1 is not a continuous"),
        (lambda: Entangler([stats.uniform()] * 2)([0.5, 1.5]), "Coordinate 1 is 1.5"),
        (lambda: Entangler([stats.norm()] * 2)([[np.nan, 0]]), "Coordinate 0 is nan"),
        (lambda: Entangler([stats.norm()] * 2)(np.zeros((2, 3))), "2 coordinates"),
    ],
)
def test_what_the_theorem_does_not_cover_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
