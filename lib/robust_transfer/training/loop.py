"""The one training loop, for standard and adversarial training."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from robust_transfer import _checks
from robust_transfer._checks import Array
from robust_transfer._device import Device, choose_device
from robust_transfer._files import PathLike, as_path
from robust_transfer._progress import progress_bar
from robust_transfer._team import Team
from robust_transfer.training import _arguments, checkpoints, diagnostics
from robust_transfer.training._ascent import Ascent
from robust_transfer.training._losses import log_odds
from robust_transfer.training._resuming import Keeper, Progress
from robust_transfer.training._state import Scorer, borrowed, gradients_enabled, private_randomness
from robust_transfer.training._trainer import Trainer, half_precision


@dataclass(frozen=True, kw_only=True)
class History:
    """What :func:`train` saw, with one value for each epoch.

    Attributes
    ----------
    loss, accuracy
        The mean cross-entropy and the fraction correct, on the batches as they were trained on:
        in adversarial training, after the attack.
    learning_rate
        The rate at the epoch's first update.
    seconds
        One value: the time that all the epochs took, counting those before a resumption.
    """

    loss: tuple[float, ...]
    accuracy: tuple[float, ...]
    learning_rate: tuple[float, ...]
    seconds: float = field(default=math.nan, compare=False, repr=False)


def train(
    model: nn.Module,
    x: Array,
    y: Array,
    *,
    epochs: int,
    eps: float = 0.0,
    steps: int = 7,
    step_size: float | None = None,
    norm: float = math.inf,
    bounds: tuple[float, float] | None = (0, 1),
    batch_size: int = 128,
    learning_rate: float = 1e-2,
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
    schedule: Callable[[float], float] | None = None,
    clean_epochs: int = 0,
    seed: int = 0,
    device: Device = None,
    mixed_precision: bool = False,
    cuda_graphs: bool = False,
    distributed: bool = False,
    checkpoint: PathLike | None = None,
    checkpoint_interval: float = 60.0,
    progress: bool = True,
) -> History:
    r"""Train ``model`` in place, adversarially if ``eps`` is above 0.

    With the cross-entropy as :math:`\ell`, this minimises

    .. math:: \frac1n \sum_{i=1}^n \max_{\|\delta\| \le \varepsilon} \ell(h_w(x_i + \delta), y_i),

    which is equation (15) of Deng et al. (2023), and their (16) for :math:`\varepsilon = 0`. Each
    batch is attacked from one random start with the model in evaluation mode, and the update is
    made in training mode. The model is left on ``device``, in evaluation mode.

    Parameters
    ----------
    model, x, y, eps, steps, step_size, norm, bounds
        As in :func:`pgd`. All of ``x`` is kept on the device.
    epochs
        The number of passes over the data.
    batch_size
        A last batch of one sample joins the batch before it, for batch normalisation's sake.
    learning_rate
        The rate that ``schedule`` multiplies.
    optimizer
        Called as ``optimizer(parameters, lr=learning_rate)``. Fix other settings with
        ``functools.partial``.
    schedule
        Maps the fraction :math:`t` of updates done to a factor on the learning rate. The default
        is the cosine decay :math:`(1 + \cos \pi t)/2`.
    clean_epochs
        How many of the ``epochs`` come first and have no attack. On hard data, a network that is
        attacked from the start may learn only to predict the commonest class.
    seed
        Fixes the order of the samples, the attack's starts and the model's own randomness, such as
        dropout. Some GPU kernels are not repeatable even so.
    device
        The default is CUDA if there is one, then MPS, then the CPU.
    mixed_precision
        Whether to run the network in 16 bits, in attacks and updates: ``bfloat16``, or ``float16``
        with loss scaling on a GPU that lacks it. Weights and perturbations keep 32 bits. On a CPU
        this is faster only if it has ``bfloat16`` instructions.
    cuda_graphs
        Whether to record the attack as a CUDA graph and replay it. The model must not branch on
        the values of a tensor. Other devices ignore this.
    distributed
        Whether to split each batch among the processes of the default process group. All must pass
        the same data and settings, and each its own ``device``. Batch normalisation sees the whole
        batch, so the result is that of one process, up to rounding and dropout.
    checkpoint
        A file in which to keep the state of the training. If it exists, the training goes on from
        there, and on one CPU ends with the same bits as if it had never stopped.
    checkpoint_interval
        The seconds between two saves.
    progress
        Whether to show a progress bar.

    Raises
    ------
    FloatingPointError
        After an epoch whose loss is NaN or infinite.
    ValueError
        If the checkpoint is damaged or was made with other settings or data.
    OSError
        If the checkpoint cannot be written, or another run is using it.

    Examples
    --------
    >>> from robust_transfer import load_domain
    >>> from robust_transfer.training import DigitsCNN
    >>> data = load_domain("mnist_5k").train.subset(256)
    >>> model = DigitsCNN(width=1 / 16)
    >>> history = train(model, data.images, data.labels, epochs=3, eps=8 / 255, progress=False)
    >>> history.loss[-1] < history.loss[0]
    True
    """
    _arguments.check_model(model)
    x, y = _arguments.as_samples(x, y)
    ball, steps = _arguments.as_ball(x, eps, norm, bounds), _checks.integer("steps", steps)
    ascent = Ascent(ball, log_odds, steps, _arguments.as_step_size(step_size, steps, ball, x))
    epochs, team = _checks.integer("epochs", epochs), Team.of(distributed)
    sizes = _batch_sizes(len(x), batch_size, team)
    clean_epochs = _as_clean_epochs(clean_epochs, epochs)
    learning_rate = _checks.positive("learning_rate", learning_rate)
    factors = _rate_factors(schedule, epochs * len(sizes))
    path = None if checkpoint is None else as_path("checkpoint", checkpoint)
    interval = _checks.real("checkpoint_interval", checkpoint_interval, minimum=0, finite=False)
    generator, scorer = _checks.generator(seed), Scorer(model, x)
    _check_trainable(scorer, optimizer, sizes, mixed_precision)
    device = choose_device(device, float64=scorer.dtype == torch.float64)
    with borrowed(model), private_randomness(seed, scorer.device):
        y = _arguments.as_classes(y, scorer.clean_outputs(x[:2], 2).shape[1])
    diagnostics.warn(diagnostics.check_travel(ball.eps, steps, ascent.step_size))

    with gradients_enabled():
        scorer = Scorer(model.to(device), x)
        model.zero_grad()
        trainer = Trainer(
            scorer,
            optimizer(model.parameters(), lr=learning_rate),
            ascent,
            half=half_precision(device) if mixed_precision else None,
            cuda_graphs=cuda_graphs,
            team=team,
        )
        plan = _Plan(generator.initial_seed(), epochs, clean_epochs, sizes, factors)
        keeper = Keeper(path, interval, _settings(trainer, plan, x, y) if path else {}, trainer)
        # The starts have their own stream, so the order of the samples is the same for any eps.
        noise = _checks.generator(int(torch.randint(2**32, (), generator=generator)))
        done = Progress(noise, totals=torch.zeros(2, device=device))
        with keeper.resumed(done):
            if done.updates < len(factors):
                samples = scorer.place(x), y.to(device)
                _descend(trainer, plan, *samples, generator, done, keeper, shown=progress)
                keeper.save(done, finished=True)
    model.eval()
    return History(
        loss=tuple(done.losses),
        accuracy=tuple(done.accuracies),
        learning_rate=tuple(learning_rate * factor for factor in factors[:: len(sizes)]),
        seconds=done.seconds,
    )


@dataclass(frozen=True)
class _Plan:
    """The size of each batch of an epoch, and the factor on the learning rate at each update."""

    seed: int
    epochs: int
    clean_epochs: int
    sizes: list[int]
    factors: list[float]


def _descend(
    trainer: Trainer,
    plan: _Plan,
    x: Tensor,
    y: Tensor,
    shuffler: torch.Generator,
    done: Progress,
    keeper: Keeper,
    *,
    shown: bool,
) -> None:
    """Make the updates that are still to be made."""
    team, ball, total = trainer.team, trainer.ascent.ball, len(plan.factors)
    shown = shown and team.leads
    with progress_bar("train", total, "batch", shown=shown, initial=done.updates) as bar:
        for epoch in range(plan.epochs):
            # Finished epochs are shuffled too, which brings a resumed generator to its place.
            order = torch.randperm(len(x), generator=shuffler).to(x.device)
            for batch in torch.split(order, plan.sizes)[done.updates - epoch * len(plan.sizes) :]:
                inputs, labels = x[team.part(batch)], y[team.part(batch)]
                with private_randomness(_seed_of(plan.seed, done.updates, team.rank), x.device):
                    if ball.eps > 0 and epoch >= plan.clean_epochs:
                        start = ball.random_start(len(batch), x[0].numel(), done.noise)
                        inputs = trainer.attack(inputs, labels, team.part(start))
                    totals = trainer.update(
                        inputs,
                        labels,
                        batch_size=len(batch),
                        rate_factor=plan.factors[done.updates],
                    )
                done.totals += team.total(totals)
                done.updates += 1
                if done.updates % len(plan.sizes) == 0:
                    done.end_epoch(len(x))
                    bar.set_postfix(epoch=epoch + 1, loss=done.losses[-1], refresh=False)
                bar.update()
                if done.updates < total:
                    keeper.save_if_due(done)


def _seed_of(*keys: int) -> int:
    """Give dropout a seed for each update, so that a checkpoint needs no device's generator."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


def _settings(trainer: Trainer, plan: _Plan, x: Tensor, y: Tensor) -> dict[str, Any]:
    """Describe what must be unchanged for a training to be resumed. The hardware may change."""
    ascent = trainer.ascent
    first, *others = (_options(trainer.descent, group) for group in trainer.descent.param_groups)
    frozen = [name for name, weight in trainer.model.named_parameters() if not weight.requires_grad]
    return {
        "epochs": plan.epochs,
        "clean_epochs": plan.clean_epochs,
        "batch_size": plan.sizes[0],
        "learning_rate": float(trainer.base_rates[0]),
        "eps": ascent.ball.eps,
        "steps": ascent.steps,
        "step_size": ascent.step_size,
        "norm": ascent.ball.norm,
        "bounds": ascent.ball.bounds,
        "seed": plan.seed,
        "optimizer": {"class": type(trainer.descent).__name__, **first},
        "other groups": list(zip(map(float, trainer.base_rates[1:]), others, strict=True)) or None,
        "frozen": frozen or None,
        "schedule": checkpoints.digest({"factors": torch.tensor(plan.factors).float()})[:16],
        "data": checkpoints.digest({"x": x, "y": y})[:16],
        "model": checkpoints.shapes(trainer.model.state_dict()),
    }


def _options(descent: torch.optim.Optimizer, group: dict[str, Any]) -> dict[str, str]:
    """Return only the options that the caller changed, since a new torch may add others."""
    declared = inspect.signature(type(descent)).parameters
    return {
        name: str(group[name])
        for name in descent.defaults
        if name in declared.keys() - {"lr", "fused", "foreach"}
        and group[name] != declared[name].default
    }


def _as_clean_epochs(clean_epochs: object, epochs: int) -> int:
    number = _checks.integer("clean_epochs", clean_epochs, minimum=0)
    if number >= epochs:
        raise ValueError(f"clean_epochs is {number}; pass fewer than epochs, which is {epochs}.")
    return number


def _batch_sizes(n: int, batch_size: object, team: Team) -> list[int]:
    size = _checks.integer("batch_size", batch_size)
    if min(size, n) < team.size:
        raise ValueError(
            f"a batch of {min(size, n)} cannot be split among {team.size} processes; "
            "pass a larger batch_size, or start fewer."
        )
    full, rest = divmod(n, size)
    if 0 < rest < max(2, team.size) and full > 0:
        return [size] * (full - 1) + [size + rest]
    return [size] * full + ([rest] if rest else [])


def _rate_factors(schedule: Callable[[float], float] | None, updates: int) -> list[float]:
    if schedule is None:
        return [(1 + math.cos(math.pi * t / updates)) / 2 for t in range(updates)]
    if not callable(schedule):
        raise TypeError(f"schedule is {schedule!r}; pass a function, such as lambda t: 1 - t.")
    return [_checks.real("schedule(t)", schedule(t / updates), minimum=0) for t in range(updates)]


def _check_trainable(scorer: Scorer, optimizer: object, sizes: list[int], mixed: bool) -> None:
    model = scorer.model
    if mixed and scorer.dtype != torch.float32:
        raise ValueError(
            f"mixed_precision needs float32 weights, and model has {scorer.dtype}; "
            "call model.float()."
        )
    if not any(weight.requires_grad for weight in model.parameters()):
        raise ValueError("model has no weights to train; call model.requires_grad_(True).")
    if not callable(optimizer):
        raise TypeError(
            f"optimizer is a {type(optimizer).__name__}; pass a class, such as torch.optim.SGD."
        )
    if min(sizes) == 1 and any(isinstance(layer, nn.BatchNorm1d) for layer in model.modules()):
        raise ValueError(
            "batch normalisation cannot train on one sample at a time; "
            "pass a batch_size of 2 or more, and at least 2 samples in x."
        )
