"""The statements of chapter 10, against brute force, closed forms and a general solver."""

import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

from robust_transfer import LinearClass, rademacher
from robust_transfer.complexity import bounds
from robust_transfer.training import exact_robust_accuracy


def soft(v, t):
    return np.sign(v) * np.maximum(abs(v) - t, 0)


def corners(d, eps):
    return eps * np.array(list(itertools.product([-1, 1], repeat=d)))


def sample(seed, n=40):
    rng = np.random.default_rng(seed)
    y = rng.choice([-1, 1], n)
    return rng.normal(0, 1, (n, 4)) + y[:, None] * [1, -0.6, 0.1, 0], y


def robust_loss(w, x, y, eps):
    margins = y * ((x + corners(len(w), eps)[:, None]) @ w)
    return np.logaddexp(0, -margins.min(axis=0)).mean()


def minimiser(x, y, eps, mu):
    """With w = plus - minus and both parts non-negative, the problem is smooth."""

    def objective(v):
        return np.logaddexp(0, eps * v.sum() - y * (x @ (v[:4] - v[4:]))).mean() + mu * v.sum()

    options = {"ftol": 1e-15, "gtol": 1e-9}
    v = minimize(objective, np.zeros(8), jac="3-point", bounds=[(0, None)] * 8, options=options).x
    return v[:4] - v[4:]


def pull_and_charge(w, x, y, eps, mu):
    pi = expit(eps * abs(w).sum() - y * (x @ w))
    return (pi * y) @ x / len(y), mu + eps * pi.mean()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("eps", "mu"), [(0, 0.08), (0.3, 0), (0.1, 0.05)])
def test_proposition_10_1(seed, eps, mu):
    x, y = sample(seed)
    w = minimiser(x, y, eps, mu)
    c, charge = pull_and_charge(w, x, y, eps, mu)
    used = abs(w) > 1e-7
    assert 0 < used.sum() < 4
    assert c[used] == pytest.approx(charge * np.sign(w[used]), abs=1e-5)
    assert (abs(c[~used]) <= charge).all()
    others = w + np.random.default_rng(0).normal(0, 0.05, (50, 4))
    least, *values = (robust_loss(u, x, y, eps) + mu * abs(u).sum() for u in [w, *others])
    assert least < min(values)


def test_lemma_10_2():
    u = np.linspace(-4, 4, 8001)
    for v, t in itertools.product([-3, -0.5, 0, 0.2, 1, 2.5], [0, 0.5, 1]):
        assert u[((u - v) ** 2 / 2 + t * abs(u)).argmin()] == pytest.approx(soft(v, t), abs=1e-3)


@pytest.mark.parametrize("eps", [0, 0.1])
def test_proposition_10_3(eps):
    x, y = sample(0)
    best, rng = minimiser(x, y, eps, 0.05), np.random.default_rng(1)

    def step(w, sizes):
        c, charge = pull_and_charge(w, x, y, eps, 0.05)
        return soft(w + sizes * c, sizes * charge)

    for _ in range(3):
        assert step(best, rng.uniform(0.1, 10, 4)) == pytest.approx(best, abs=1e-4)
        w, sizes = rng.normal(size=4), rng.uniform(0.5, 1.5, 4)
        for _ in range(500):
            w = step(w, sizes)
        assert w == pytest.approx(best, abs=1e-4)


def test_remark_10_4():
    """On (w - 0.3)^2 / 2 + |w|, whose minimiser is 0."""
    proximal = subgradient = 1.0
    for step in range(200):
        proximal = soft(proximal - 0.1 * (proximal - 0.3), 0.1)
        subgradient -= 0.1 * (subgradient - 0.3 + np.sign(subgradient))
        assert subgradient != 0
        assert step < 20 or proximal == 0


def test_lemma_10_5():
    rng, gaps = np.random.default_rng(0), {2: [], 5: []}
    for classes, _ in itertools.product(gaps, range(30)):
        w, b, x = rng.normal(size=(classes, 4)), rng.normal(size=classes), rng.normal(size=4)
        scores = (x + corners(4, 0.3)) @ w.T + b
        worst = (logsumexp(scores, axis=1) - scores[:, 0]).max()
        clean = w @ x + b
        gaps[classes].append(logsumexp(clean - clean[0] + 0.3 * abs(w - w[0]).sum(1)) - worst)
    assert gaps[2] == pytest.approx(np.zeros(30), abs=1e-12)
    assert min(gaps[5]) > -1e-12
    assert max(gaps[5]) > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_proposition_10_6(seed):
    x, y = sample(seed)
    penalties = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 1])
    path = [minimiser(x, y, 0.1, mu) for mu in penalties]
    norms = np.abs(path).sum(axis=1)
    assert (penalties * norms <= math.log(2)).all()
    assert (np.diff(norms) < 0).all()
    assert (np.diff([robust_loss(w, x, y, 0.1) for w in path]) > 0).all()
    # Exercise 10.2, on the same path
    for mu, w, norm in zip(penalties, path, norms, strict=True):
        margins = y * (x @ w) - 0.1 * norm
        assert mu * norm == pytest.approx((margins * expit(-margins)).mean(), abs=1e-5)


@pytest.mark.parametrize(("n", "d", "eps"), [(1, 1, 0.5), (400, 6, 0.02)])
def test_proposition_10_7(n, d, eps):
    x = np.random.default_rng(0).choice([-1.0, 0.9], (n, d))
    draws = "all" if n == 1 else 4
    unit, wide = (rademacher(x, LinearClass(1, W), "classification", eps, draws) for W in (1, 3))
    assert wide.lower == pytest.approx(9 * unit.lower, rel=1e-3)
    R = abs(x).max()
    roots = R**2 * math.sqrt(2 * math.log(2 * d**2)) + 2 * eps * R * math.sqrt(2 * math.log(2 * d))
    assert unit.upper <= roots / math.sqrt(n) + eps**2 < 3 * unit.lower


def test_counterexample_10_8():
    d, eps = 16, 0.1
    one, two = (
        bounds.theorem_1(np.eye(d), LinearClass(p, np.linalg.norm(np.ones(d), p)), eps=eps).value
        for p in (1, 2)
    )
    assert 1 < one / two == pytest.approx((eps + 2) / (eps + 2 / math.sqrt(d)))


def test_proposition_10_9():
    rng = np.random.default_rng(0)
    w, results, mixed = np.eye(3), [], []
    for signal, shares in [(3, [0.8, 0.1, 0.1]), (1, [0.2, 0.3, 0.5])]:
        y = rng.choice(3, 300, p=shares)
        x = signal * w[y] + rng.normal(size=(300, 3))
        results.append(exact_robust_accuracy(w, x, y, eps=0.3, bounds=None))
        # Twelve equally likely models: nine are w, and three answer one class each, so t = 1/4.
        guesses = [exact_robust_accuracy(0 * w, x, y, eps=0.3, bias=b, bounds=None) for b in w]
        mixed.append(np.mean([result.robust for result in [results[-1]] * 9 + guesses]))
    home, away = results
    flipped = [(r.correct & ~r.survived).double().mean().item() for r in results]
    drop = home.robust - away.robust
    assert 0.2 < drop == pytest.approx(home.standard - away.standard + flipped[1] - flipped[0])
    assert mixed == pytest.approx([0.75 * result.robust + 0.25 / 3 for result in results])
    assert mixed[0] - mixed[1] == pytest.approx(0.75 * drop)
