"""Abstract reasoning: the puzzles, the relation network and the metric."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from disweep import InputError, ScoreWarning, score
from disweep.metrics import catalog
from disweep.metrics.core.sample import choose_rows, dataset_factors
from disweep.metrics.core.scoring import encode_extras, score_posterior
from disweep.metrics.learners.relation_network import RelationNetwork
from disweep.metrics.reasoning import last_row_accuracy, puzzles

SPEC = catalog.select(["reasoning"])["reasoning"][0]
TINY = {"steps": [3], "edge_width": 8, "graph_width": 8, "test_puzzles": 200}


def grid(*sizes):
    return np.indices(sizes).reshape(len(sizes), -1).T


GRID = grid(3, 3, 4, 4)


def scored(codes=GRID + 0.0, factors=GRID, seed=0, **settings):
    return score(codes, factors, metrics="reasoning", settings={"reasoning": TINY | settings}, seed=seed)


pytestmark = pytest.mark.filterwarnings("ignore:With only", "ignore:Scale matters")


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "followups" / "reasoning.json").read_text())


def statistics(context, answers, truth):
    """The reference's statistics. The rules are found from the panels alone."""
    count, factors = np.arange(len(truth)), context.shape[2]
    true = answers[count, truth][:, None]
    rows = np.concatenate([context, true], axis=1).reshape(len(truth), 3, 3, factors)
    distinct = 1 + (np.diff(np.sort(rows, axis=2), axis=2) > 0).sum(axis=2)
    is_rule = (distinct[:, :2] == 1).all(axis=1)
    wrong = answers[np.arange(6) != truth[:, None]].reshape(len(truth), 5, factors)
    breaks = (wrong != true) & is_rule[:, None]
    fits = ((answers == context[:, 6:7]) & (answers == context[:, 7:8]) | ~is_rule[:, None]).all(axis=2)
    shared_values = (answers[:, :, None] == answers[:, None]).sum(axis=(2, 3))

    def shares(numbers, most):
        return np.bincount(numbers.ravel(), minlength=most + 1)[1:] / numbers.size

    def per_factor(event, among):
        return (event * among).sum(axis=0) / among.sum(axis=0)

    def guesser(points):
        is_best = points == points.max(axis=1, keepdims=True)
        return np.mean(is_best[count, truth] / is_best.sum(axis=1))

    return {
        "rules_1_2_3": shares(is_rule.sum(axis=1), 3),
        "factor_is_a_rule": is_rule.mean(axis=0),
        "place_of_the_answer": shares(truth + 1, 6),
        "rule_has_one_value_in_rows_1_and_2": per_factor(context[:, 0] == context[:, 3], is_rule),
        **{
            f"free_row_{row}_is_{word}": per_factor(distinct[:, row - 1] == number, ~is_rule)
            for row in (1, 3)
            for word, number in (("constant", 1), ("all_different", 3))
        },
        "wrong_breaks_1_2_3_rules": shares(breaks.sum(axis=2), 3),
        "wrong_breaks_this_rule": per_factor(breaks.mean(axis=1), is_rule),
        "wrong_differs_in_1_to_6_factors": shares((wrong != true).sum(axis=2), 6),
        "two_wrong_answers_are_equal": np.mean(
            (wrong[:, :, None] == wrong[:, None]).all(axis=3).sum(axis=(1, 2)) > 5
        ),
        "exactly_the_true_answer_fits": np.mean(fits[count, truth] & (fits.sum(axis=1) == 1)),
        "blind_most_typical": guesser(shared_values),
        "blind_least_typical": guesser(-shared_values),
        "nearest_to_panel_8": guesser((answers == context[:, 7:8]).sum(axis=2)),
        "last_row_only": last_row_accuracy(context, answers, truth),
    }


@pytest.mark.parametrize("kind", ["easy", "hard"])
@pytest.mark.parametrize("dataset", ["abstract_dsprites", "shapes3d"])
def test_the_puzzles_have_the_originals_statistics(reference, dataset, kind):
    case = reference["puzzles"][f"{dataset}/{kind}"]
    measured = statistics(*puzzles(case["values"], reference["test_puzzles"], kind))
    assert case["statistics"].keys() - measured.keys() == {"blind_best"}
    for name, value in measured.items():
        expected = case["statistics"][name]
        assert np.all(np.abs(value - np.array(expected["expect"])) <= expected["tolerance"]), name


@pytest.mark.parametrize("kind", ["easy", "hard"])
def test_exactly_one_answer_fits_on_the_smallest_grid(kind):
    drawn = puzzles([3, 3, 3], 2000, kind, seed=1)
    measured = statistics(*drawn)
    assert measured["exactly_the_true_answer_fits"] == 1
    assert (measured["wrong_breaks_1_2_3_rules"][0] == 1) == (kind == "hard")
    assert all(map(np.array_equal, drawn, puzzles([3, 3, 3], 2000, kind, seed=1)))
    assert not np.array_equal(drawn[0], puzzles([3, 3, 3], 2000, kind, seed=2)[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([3, 3, 2], 5), "3 or more values"),
        (([4, 4], 5), "3 or more factors"),
        (([3.5, 3, 3], 5), "3 or more values"),
        (([3, 3, 3], -1), "whole numbers"),
        (([3, 3, 3], 5, "harder"), "Did you mean 'hard'"),
    ],
)
def test_senseless_puzzles_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        puzzles(*arguments)


def test_the_network_gives_the_originals_logits_and_gradient(reference):
    given = reference["network"]
    network = RelationNetwork(2, [4, 4], [3], torch.Generator())
    for kernel, bias, layer in zip(network.kernels, network.biases, given["layers"], strict=True):
        kernel.data, bias.data = torch.tensor(layer["kernel"]), torch.tensor(layer["bias"])
    logits = network(torch.cat([torch.tensor(given["context"]), torch.tensor(given["answers"])], dim=1))
    loss = functional.cross_entropy(logits, torch.tensor(given["truth"]))
    loss.backward()
    values = {"logits": logits, "loss": loss, "gradient_of_first_bias": network.biases[0].grad}
    for name, value in values.items():
        assert value.detach().numpy() == pytest.approx(np.array(given[name]), rel=1e-4, abs=1e-4), name


@pytest.mark.parametrize(("edge", "graph"), [([8], [6]), ([8, 7, 9], [5, 6])])
def test_sharing_pairs_gives_the_logits_of_all_81_pairs_with_one_mask(edge, graph):
    generator = torch.Generator().manual_seed(0)
    network, codes = RelationNetwork(3, edge, graph, generator), torch.randn(2, 14, 3, generator=generator)
    for bias in network.biases:
        bias.data.normal_(0.1, 0.1, generator=generator)
    mask = torch.tensor([2.0, 0, 2, 2, 0, 2])

    def logit(context, answer):
        panels = torch.cat([torch.cat([context, answer[None]]), torch.eye(9)], dim=1)
        hidden = torch.stack([torch.cat([first, second]) for first in panels for second in panels])
        for depth, (kernel, bias) in enumerate(zip(network.kernels[:-1], network.biases[:-1], strict=True)):
            hidden = (hidden @ kernel + bias).relu()
            hidden = hidden.sum(dim=0) if depth == len(edge) - 1 else hidden
        return ((hidden * mask) @ network.kernels[-1] + network.biases[-1]).item()

    expected = np.array([[logit(each[:8], answer) for answer in each[8:]] for each in codes])
    assert np.ptp(expected, axis=1).min() > 0.01
    assert network(codes, mask).detach().numpy() == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_the_first_weights_are_cut_normals_of_variance_one_over_the_inputs():
    network = RelationNetwork(10, [256, 256], [8], torch.Generator().manual_seed(0))
    kernel = network.kernels[1].detach() * 256**0.5
    assert kernel.std().item() == pytest.approx(1, abs=0.01)
    assert kernel.abs().max().item() == pytest.approx(2 / 0.8796, abs=0.01)
    assert not any(bias.any() for bias in network.biases)


def test_a_network_learns_from_codes_that_carry_the_factors_and_not_from_others():
    factors = grid(3, 3, 3, 20)
    settings = {"steps": [200], "values": [3, 3, 3, 0], "edge_width": 32, "graph_width": 32}
    settings |= {"learning_rate": 3e-3, "test_puzzles": 1000}
    good = scored(2.0 * (factors[:, :3] - 1), factors, **settings)
    blind = scored(factors[:, 3:] / 10, factors, **settings)
    assert good["reasoning_accuracy_200"] > 0.35
    assert good["reasoning_true_factors_200"] > 0.35
    assert blind["reasoning_accuracy_200"] == pytest.approx(1 / 6, abs=0.05)
    assert blind["reasoning_true_factors_200"] == good["reasoning_true_factors_200"]


def test_an_accuracy_depends_on_the_seed_but_not_on_other_steps_or_the_callers_state():
    state, alone = torch.get_rng_state(), scored(steps=[7], dropout=0.5).scores
    assert torch.equal(state, torch.get_rng_state())
    with torch.inference_mode():
        among = scored(steps=[7, 2], dropout=0.5).scores
    assert alone.items() < among.items()
    for change in ({"seed": 1}, {"dropout": 0}, {"kind": "hard"}, {"networks": 2}, {"edge_depth": [3, 4]}):
        assert scored(**{"steps": [7], "dropout": 0.5} | change).scores != alone, change


def test_a_network_that_diverges_gives_no_accuracy():
    card = scored(GRID * 1e14, learning_rate=1, edge_depth=16, graph_depth=16, edge_width=64, graph_width=64)
    assert card["reasoning_accuracy_3"] is None
    assert "diverged" in card.reasons["reasoning_accuracy_3"]


def panels_of(factors, **settings):
    """The chosen images, whose codes are their factors and their place among the images that were encoded."""
    columns = dataset_factors(factors, (), ())

    def encode(_, rows):
        return np.column_stack([factors[rows], np.arange(len(rows))]), None

    return encode_extras({"reasoning": SPEC | settings}, columns, 0, encode)["reasoning"]


@pytest.mark.parametrize(
    ("sizes", "last", "images"),
    [
        ((10, 10, 10, 8, 4, 15), [[0, 2, 4, 6], [0, 1, 2, 3], [0, 3, 7, 11]], 64_000),
        ((5, 6, 3, 6, 32, 32), [[0, 2, 4], [0, 8, 16, 24], [0, 8, 16, 24]], 4_320 * 11),
    ],
)
def test_the_papers_grids_get_the_papers_values(sizes, last, images):
    extra = panels_of(grid(*sizes))
    assert [np.unique(column).tolist() for column in extra.codes.T[3:6]] == last
    assert len(np.unique(extra.codes[:, -1])) == images, "an image that repeats is rendered anew"
    assert not extra.note


def test_panels_are_found_in_any_order_of_rows_and_draw_the_factors_that_are_left_out():
    factors = np.random.default_rng(0).permutation(grid(3, 1, 2, 8, 4)) * 0.5
    extra = panels_of(factors, values=[3, 0, 0, 4, 3])
    assert np.array_equal(extra.codes[:, [0, 3, 4]], extra.labels * [0.5, 1, 0.5])
    assert np.ptp(extra.codes[:, 2].reshape(36, 40), axis=1).all()


def test_values_that_were_chosen_for_the_user_are_named():
    factors = grid(3, 1, 6, 5)
    with pytest.warns(ScoreWarning) as warnings:
        chosen = scored(factors + 0.0, factors)
        confirmed = scored(factors + 0.0, factors, values=[3, 0, 4, 4])
    assert sum("values=[3,0,4,4]" in str(warning.message) for warning in warnings) == 1
    assert chosen.scores == confirmed.scores


@pytest.mark.parametrize(
    ("factors", "settings", "message"),
    [
        (None, {}, "needs factors"),
        (GRID[1:], {}, r"every combination .*\(3 x 3 x 4 x 4\)"),
        (np.random.default_rng(0).random((200, 3)), {}, "every combination"),
        (grid(5, 5), {}, "3 or more factors .* 4 of 'factor_0' and 4 of 'factor_1'"),
        (grid(3, 2, 6, 4), {}, r"'factor_1' has 2 values, and the puzzles need 3.*values=\[3,0,4,4\]"),
        (GRID, {"values": [3, 5, 4, 4]}, r"has 3 values, and the puzzles need 5.*values=\[3,3,4,4\]"),
        (GRID, {"values": [3, 3, 2, 4]}, r"values=\[3,3,0,4\]"),
        (GRID, {"values": [3, 3, 4]}, "a number for each"),
        (GRID, {"steps": 1000}, "must be a list"),
        (GRID, {"dropout": [0.5, 1]}, "less than 1"),
    ],
)
def test_an_unfit_dataset_is_refused_before_training(factors, settings, message):
    def check(factors, metrics):
        data = SimpleNamespace(factors=factors, labelled_rows=slice(None), factor_names=(), categorical=())
        catalog.check_dataset(metrics, data, "mine")

    check(GRID, {"reasoning": SPEC})
    check(factors, {name: spec for name, (spec, _) in catalog.select(["all", "unfairness"]).items()})
    with pytest.raises(InputError, match=message):
        check(factors, {"reasoning": SPEC | settings})


def test_a_table_without_every_combination_gets_the_reason():
    card = scored(GRID[1:] + 0.0, GRID[1:])
    assert set(card.scores.values()) == {None}
    assert "every combination" in card.reasons["reasoning_accuracy_3"]


def test_the_papers_settings_are_a_file_and_neither_is_among_all():
    assert catalog.select(["reasoning_paper"])["reasoning"][0]["steps"][-1] == 100_000
    assert catalog.select(["reasoning_accuracy_1000"]) == {"reasoning": (SPEC, {"reasoning_accuracy_1000"})}
    assert "reasoning" not in catalog.select(["all"])
    assert catalog.describe("reasoning_accuracy_100000").label == "Reasoning 100,000"


def in_a_run(device, **settings):
    rows = choose_rows(len(GRID), seed=0, fit_rows=100, test_rows=40, disjoint=False)
    results = score_posterior(
        GRID + 0.0,
        np.zeros(GRID.shape),
        GRID,
        rows,
        factor_names=(),
        categorical=(),
        seed=0,
        metrics={"reasoning": SPEC | TINY | settings},
        representations=["mean", "sampled"],
        device=device,
    )
    return [result for _, _, result in results]


def test_a_run_scores_the_mean_alone():
    mean, sampled = in_a_run("cpu")
    assert None not in mean.values.values()
    assert sampled.values == dict.fromkeys(mean.values)
    assert "mean only" in sampled.reasons["reasoning_last_row"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_network_trains_on_the_runs_gpu(monkeypatch):
    expected, devices, forward = in_a_run("cpu", dropout=0.5)[0].values, set(), RelationNetwork.forward

    def watched(network, codes, mask=None):
        devices.add(codes.device.type)
        return forward(network, codes, mask)

    monkeypatch.setattr(RelationNetwork, "forward", watched)
    assert in_a_run("cuda", dropout=0.5)[0].values == pytest.approx(expected, abs=0.03)
    assert devices == {"cuda"}


@pytest.mark.slow
def test_the_true_factors_of_dsprites_puzzles_reach_the_prototypes_accuracy():
    factors = grid(5, 6, 3, 3, 4, 4)
    settings = {"reasoning": {"steps": [2000], "values": [5, 6, 3, 3, 4, 4]}}
    card = score(np.zeros((len(factors), 1)), factors, metrics="reasoning", settings=settings)
    assert card["reasoning_true_factors_2000"] >= 0.65
    assert card["reasoning_last_row"] == pytest.approx(0.82, abs=0.02)
    assert card["reasoning_accuracy_2000"] == pytest.approx(1 / 6, abs=0.03)
