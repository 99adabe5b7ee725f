"""The work of the l1 experiment's two kinds of run."""

import base64
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from robust_transfer.complexity import LinearClass, rademacher
from robust_transfer.data import Split
from robust_transfer.experiments._plan import Workspace
from robust_transfer.training import AttackWarning, ProximalAdam, exact_robust_accuracy, pgd

_CLASSES = 10
_ATTACK_CHECK_SIZE = 256


def fit_and_evaluate(settings: dict[str, Any], seed: int, space: Workspace) -> dict[str, Any]:
    """Fit one penalised linear classifier, and find its exact accuracies on every domain."""
    data = space.domains[settings["source"]].train
    x, y, eps = data.features(), data.labels, settings["eps"]
    model = _zero_model(x.shape[1])
    attack = {name: settings[name] for name in ("eps", "steps", "step_size", "bounds")}
    history = space.train(
        model,
        x,
        y,
        **attack,
        epochs=settings["epochs"],
        batch_size=settings["batch_size"],
        learning_rate=settings["learning_rate"],
        optimizer=partial(ProximalAdam, penalty=settings["penalty"]),
        seed=seed,
    )
    if not space.team.leads:
        return {}
    model.cpu().requires_grad_(False)
    weight, bias = model.weight, model.bias
    distances = torch.cdist(weight, weight, p=1)
    few = x[:_ATTACK_CHECK_SIZE], y[:_ATTACK_CHECK_SIZE]
    return {
        "norm": weight.abs().sum().item(),
        "zeros": (weight == 0).double().mean().item(),
        # The least ball that holds the 45 binary classifiers w_k - w_l.
        "W": distances.max().item(),
        "loss": history.loss[-1],
        # Every rival gets its own worst perturbation, which no single perturbation can beat.
        "loss_upper": cross_entropy(model(x) + eps * distances[y], y).item(),
        "attack_check": {
            "training": _attacked_loss(model, *few, attack, seed),
            "ten_steps": _attacked_loss(
                model, *few, attack | {"steps": 10, "step_size": None}, seed
            ),
        },
        "domains": {
            name: _accuracies(weight, bias, domain.test, eps)
            for name, domain in space.domains.items()
        },
    }


def unit_complexity(settings: dict[str, Any], seed: int, space: Workspace) -> dict[str, Any]:
    """Bracket the adversarial complexity of the unit ball on the source's training images."""
    if not space.team.leads:
        return {}
    x = space.domains[settings["source"]].train.features()
    H = LinearClass(p=settings["p"], radius=settings["radius"])
    estimate = rademacher(
        x, H, settings["task"], settings["eps"], settings["draws"], seed, device=space.solver_device
    )
    return {
        "size": len(x),
        "lower": estimate.lower,
        "upper": estimate.upper,
        "stderr": estimate.stderr,
        "standard": (estimate.standard or estimate).lower,  # each supremum is exact at p = 1
    }


def _zero_model(features: int) -> nn.Linear:
    # On the meta device, the usual random initialisation draws nothing from the global generator.
    model = nn.Linear(features, _CLASSES, device="meta").to_empty(device="cpu")
    nn.init.zeros_(model.weight)
    nn.init.zeros_(model.bias)
    return model


def _attacked_loss(
    model: nn.Linear, x: Tensor, y: Tensor, attack: dict[str, Any], seed: int
) -> float:
    # A large penalty can leave a score constant. A zero gradient then hides nothing.
    with warnings.catch_warnings(action="ignore", category=AttackWarning):
        return cross_entropy(model(pgd(model, x, y, **attack, seed=seed)), y).item()


def _accuracies(weight: Tensor, bias: Tensor, test: Split, eps: float) -> dict[str, Any]:
    result = exact_robust_accuracy(
        weight, test.features(), test.labels, eps=eps, bias=bias, bounds=None
    )
    return {
        "size": len(test),
        "standard": result.standard,
        "robust": result.robust,
        # One bit an image, so that two models can be compared on the same images.
        "survived": base64.b64encode(np.packbits(result.survived.numpy()).tobytes()).decode(),
    }
