"""Chapter 9: drops, their sampling errors, and what can predict them."""

import itertools

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm

from robust_transfer.experiments import published_digits_table


def test_proposition_9_2_for_normal_margins():
    def accuracies(mean, eps):
        return [quad(norm.pdf, edge, 12, args=(mean,))[0] for edge in (0, eps)]

    rng, signs = np.random.default_rng(0), set()
    for source, target, eps in rng.uniform([-2, -2, 0.1], [3, 3, 2], size=(25, 3)):
        (sa_s, ra_s), (sa_t, ra_t) = accuracies(source, eps), accuracies(target, eps)
        excess = (ra_s - ra_t) - (sa_s - sa_t)
        assert excess <= sa_t - (sa_s - ra_s)
        assert (excess > 0) == (abs(target - eps / 2) < abs(source - eps / 2))
        assert (ra_t / sa_t < ra_s / sa_s) == (target < source)
        signs.add((excess > 0, target < source))
    assert len(signs) == 4


def variance(statistic, *images):
    """Enumerate every outcome of independent images, each given as its levels' probabilities."""
    outcomes = list(itertools.product(*(range(len(chances)) for chances in images)))
    weights = [np.prod([p[k] for p, k in zip(images, o, strict=True)]) for o in outcomes]
    values = np.array([statistic(np.array(outcome)) for outcome in outcomes])
    return np.dot(weights, (values - np.dot(weights, values)) ** 2)


def test_proposition_9_3_on_every_possible_test_set():
    def drop(levels, least):
        return np.mean(levels[:2] >= least) - np.mean(levels[2:] >= least)

    images = [[0.1, 0.2, 0.7]] * 2 + [[0.5, 0.4, 0.1]] * 3  # misread, fragile, robust
    assert variance(lambda o: np.mean(o[2:] >= 1), *images) == pytest.approx(0.25 / 3)
    assert variance(lambda o: drop(o, 2), *images) == pytest.approx(0.21 / 2 + 0.09 / 3)
    excess = variance(lambda o: drop(o, 2) - drop(o, 1), *images)
    assert excess == pytest.approx(0.16 / 2 + 0.24 / 3)
    pairs = [[0.2, 0.3, 0.1, 0.4]] * 3  # neither is right, the first alone, the second alone, both
    paired = variance(lambda o: np.mean(o % 2) - np.mean(o // 2), *pairs)
    assert paired == pytest.approx((0.4 - 0.2**2) / 3)


def test_proposition_9_4_is_the_least_squares_residual():
    drops = np.random.default_rng(0).normal(size=(5, 5))
    ordered = list(itertools.permutations(range(5), 2))
    design = [[{s, t} == set(p) for p in itertools.combinations(range(5), 2)] for s, t in ordered]
    residual = np.linalg.lstsq(np.array(design, float), [drops[p] for p in ordered], rcond=None)[1]
    assert residual[0] == pytest.approx(np.sum(((drops - drops.T) / 2) ** 2))


def test_the_papers_table_against_its_conclusions():
    table = published_digits_table().query("source != target").set_index(["source", "target"])
    standard, adversarial = (table[table.method == m] for m in ("standard", "adversarial"))
    assert [(part.excess > 1e-9).sum() for part in (standard, adversarial)] == [10, 13]
    named = [("svhn", t) for t in ("mnist", "synth_digits", "usps")] + [("mnist_m", "mnist")]
    assert all((part.loc[named].RA_drop < 0).all() for part in (standard, adversarial))
    gains = (adversarial.SA > standard.SA).groupby("source").sum().to_dict()
    assert gains == {"mnist": 4, "mnist_m": 1, "svhn": 1, "synth_digits": 2, "usps": 2}
