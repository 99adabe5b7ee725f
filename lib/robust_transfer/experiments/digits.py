"""Table 1 of Deng et al. (2023): train on one domain of digits, then attack on every domain."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from robust_transfer import _checks
from robust_transfer._device import Device
from robust_transfer._files import PathLike
from robust_transfer._progress import progress_bar
from robust_transfer.data import BUNDLED_DOMAINS, PUBLISHED_DOMAINS, Split
from robust_transfer.experiments._plan import Plan, Run, Workspace, as_names, from_preset
from robust_transfer.experiments._runner import Options, carry_out
from robust_transfer.experiments.records import Record
from robust_transfer.training import DigitsCNN, robust_accuracy

METHODS = ("standard", "adversarial")
PAPER_ATTACK = {"eps": 8 / 255, "steps": 7, "step_size": 2 / 255}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A preset. The defaults are the paper's, but for the batch size, which it does not give."""

    domains: tuple[str, ...] = ("mnist", "mnist_m", "svhn", "synth_digits", "usps")
    max_train: int = 7438
    max_test: int | None = None
    width: float = 1.0
    standard_epochs: int = 100
    adversarial_epochs: int = 100
    batch_size: int = 128
    learning_rate: float = 1e-2
    warmed_up: tuple[str, ...] = ()  # the sources to which the next two apply
    warm_up_fraction: float = 0.15  # of the updates, over which the learning rate rises from 0
    warm_up_epochs: int = 3  # without an attack, before the adversarial ones
    reattack_size: int = 500
    reattack_restarts: int = 5
    reattack_losses: tuple[str, ...] = ("cross_entropy", "margin")


PRESETS = {
    "quick": Settings(
        domains=("mnist_5k", "mnist_photo", "font_digits", "optdigits"),
        max_train=1024,
        max_test=300,
        width=1 / 8,
        standard_epochs=6,
        adversarial_epochs=3,
        batch_size=64,
        reattack_size=20,
        reattack_restarts=2,
        reattack_losses=("margin",),
    ),
    "small": Settings(
        domains=("mnist", "mnist_m", "svhn", "font_digits", "usps"),
        max_test=3000,
        standard_epochs=20,
        adversarial_epochs=10,
        warmed_up=("svhn",),
        reattack_restarts=2,
        reattack_losses=("margin",),
    ),
    "paper": Settings(),
}


def reproduce_digits(
    preset: str = "quick",
    *,
    out: PathLike | None = None,
    data_dir: PathLike | None = None,
    sources: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    domains: Sequence[str] | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: Device = None,
    mixed_precision: bool | None = None,
    cuda_graphs: bool = True,
    progress: bool = True,
) -> list[Record]:
    """Train a network on each source by each method, and measure SA and RA on every domain."""
    runs = plan(preset, sources=sources, methods=methods, domains=domains, epochs=epochs, seed=seed)
    options = Options(
        out=out,
        data_dir=data_dir,
        device=device,
        mixed_precision=mixed_precision,
        cuda_graphs=cuda_graphs,
        progress=progress,
    )
    return carry_out(runs, options)


def plan(
    preset: str,
    *,
    sources: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    domains: Sequence[str] | None = None,
    epochs: int | None = None,
    seed: int = 0,
) -> Plan:
    """Return the runs that :func:`reproduce_digits` would do."""
    if domains is not None:
        domains = as_names("domains", domains, BUNDLED_DOMAINS + PUBLISHED_DOMAINS)
    epochs = None if epochs is None else _checks.integer("epochs", epochs)
    settings, label = from_preset(
        PRESETS, preset, domains=domains, standard_epochs=epochs, adversarial_epochs=epochs
    )
    seed = _checks.generator(seed).initial_seed()
    sources = as_names("sources", sources, settings.domains)
    methods = as_names("methods", methods, METHODS)
    return Plan(
        experiment="digits",
        preset=label,
        domains=settings.domains,
        max_train=settings.max_train,
        max_test=settings.max_test,
        runs=[_run(settings, s, m, seed) for s in settings.domains for m in METHODS],
        chosen=[f"{source}-{method}" for source in sources for method in methods],
        outputs=lambda records: {},
    )


def _run(preset: Settings, source: str, method: str, seed: int) -> Run:
    adversarial = method == "adversarial"
    epochs = preset.adversarial_epochs if adversarial else preset.standard_epochs
    warmed_up = source in preset.warmed_up
    clean_epochs = preset.warm_up_epochs if warmed_up and adversarial else 0
    settings = {
        "source": source,
        "method": method,
        "targets": preset.domains,
        "max_train": preset.max_train,
        "max_test": preset.max_test,
        "width": preset.width,
        "epochs": epochs,
        "clean_epochs": clean_epochs,
        "batch_size": preset.batch_size,
        "learning_rate": preset.learning_rate,
        "warm_up_fraction": preset.warm_up_fraction if warmed_up else 0.0,
        "attack": PAPER_ATTACK | _threat(losses=("cross_entropy",), restarts=1),
        "reattack": {"eps": PAPER_ATTACK["eps"], "steps": 50, "step_size": 1 / 255}
        | _threat(losses=preset.reattack_losses, restarts=preset.reattack_restarts),
        "reattack_size": preset.reattack_size,
    }
    return Run(
        name=f"{source}-{method}",
        summary=f"{epochs} {method} epochs, then attacks on {len(preset.domains)} domains",
        settings=settings,
        seed=seed,
        cost=epochs * (5 if adversarial else 1) + 15,  # roughly, in standard epochs
        work=partial(_train_and_evaluate, settings, seed),
    )


def _threat(*, losses: tuple[str, ...], restarts: int) -> dict[str, Any]:
    """The norm is a word, because JSON has no infinity."""
    return {"norm": "inf", "bounds": (0, 1), "losses": losses, "restarts": restarts}


def _train_and_evaluate(settings: dict[str, Any], seed: int, space: Workspace) -> dict[str, Any]:
    model = DigitsCNN(width=settings["width"], seed=seed)
    data = space.domains[settings["source"]].train
    history = space.train(
        model,
        data.images,
        data.labels,
        epochs=settings["clean_epochs"] + settings["epochs"],
        clean_epochs=settings["clean_epochs"],
        batch_size=settings["batch_size"],
        learning_rate=settings["learning_rate"],
        optimizer=partial(torch.optim.Adam, fused=True),
        schedule=partial(_cosine, settings["warm_up_fraction"]),
        seed=seed,
        **(PAPER_ATTACK if settings["method"] == "adversarial" else {}),
    )
    if not space.team.leads:
        return {}
    targets = {}
    bar = progress_bar("evaluate", len(space.domains), "domain", shown=space.progress)
    with bar, _without_tf32(space.device):
        for name, domain in space.domains.items():
            targets[name] = _evaluate(model, domain.test, settings, seed)
            bar.update()
    curve = {"loss": history.loss, "accuracy": history.accuracy, "seconds": history.seconds}
    return {"training": curve, "targets": targets}


def _cosine(warm_up: float, t: float) -> float:
    """Return the cosine decay, times a ramp from 0 to 1 over the first ``warm_up`` of the run."""
    return (1 + math.cos(math.pi * t)) / 2 * (t / warm_up if t < warm_up else 1)


def _evaluate(model: nn.Module, test: Split, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    """Attack all test images as the paper does, and the survivors of a fixed sample harder."""
    attack = partial(robust_accuracy, model, batch_size=_attack_batch(model), progress=False)
    first = attack(test.images, test.labels, **settings["attack"] | {"norm": math.inf}, seed=seed)
    assert first.correct is not None
    outcomes, warnings = first.correct.long() + first.survived.long(), first.warnings

    # The sample depends on the domain alone, so that all models meet the same images.
    sample = torch.randperm(len(test), generator=_checks.generator(0))[: settings["reattack_size"]]
    sample_outcomes = outcomes[sample]
    alive = first.survived[sample]
    if alive.any():
        x, y = test.images[sample[alive]], test.labels[sample[alive]]
        second = attack(x, y, **settings["reattack"] | {"norm": math.inf}, seed=seed + 1)
        sample_outcomes[alive] += second.survived.long()
        warnings += second.warnings
    return {
        "size": len(test),
        "standard": first.standard,
        "robust": first.robust,
        "outcomes": _as_text(outcomes),
        "reattack_outcomes": _as_text(sample_outcomes),
        "warnings": warnings,
    }


def _attack_batch(model: nn.Module) -> int:
    return 2048 if next(model.parameters()).is_cuda else 256


def _as_text(outcomes: Tensor) -> str:
    return "".join(map(str, outcomes.tolist()))


@contextmanager
def _without_tf32(device: torch.device) -> Iterator[None]:
    """Keep cuDNN from rounding float32 to 10 bits, as it does by default on recent GPUs."""
    if device.type != "cuda":
        yield
        return
    allowed, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = allowed
