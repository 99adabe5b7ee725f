"""The l1 experiment as a tidy table."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_transfer.experiments.records import Record

_BySeed: TypeAlias = dict[int, Record]
_Outcomes: TypeAlias = NDArray[np.float64]  # one row for each seed, one column for each image

_WITH_ERRORS = ("source_RA", "RA", "drop", "source_change", "target_change", "drop_change")
_COLUMNS = (
    *("eps", "penalty", "source", "target", "seeds", "source_SA", "SA"),
    *(name + part for name in _WITH_ERRORS for part in ("", "_sd", "_stderr")),
    *("norm", "zeros", "W", "complexity_lower", "complexity_upper"),
    *("objective", "objective_upper"),
)


def l1_table(records: Iterable[Record], *, longer: bool = False) -> pd.DataFrame:
    r"""Return one row for each radius ``eps``, ``penalty`` and ``target`` of an l1 experiment.

    Values are means over the ``seeds``, and accuracies are fractions. What the records do not
    determine, such as a spread over one seed, is NaN.

    ``source_SA``, ``source_RA``, ``SA``, ``RA``, ``drop``
        The accuracies on the source's test images and on the target's, and ``source_RA - RA``.
    ``source_change``, ``target_change``
        ``source_RA`` and ``RA``, each minus its value with the same seed at penalty 0.
    ``drop_change``
        The same for ``drop``.
    ``..._sd``, ``..._stderr``
        The standard deviation over seeds, and the standard error from sampling the test images. A
        change compares two models image by image. For a drop, the errors of the two domains are
        added, which is an upper bound even if one domain was made from the other's images.
    ``norm``, ``zeros``
        The penalised norm :math:`\sum_k \|w_k\|_1`, and the share of weights that are exactly 0.
    ``W``, ``complexity_lower``, ``complexity_upper``
        The largest :math:`\|w_k - w_l\|_1` between two classes, and the bracket of
        :func:`~robust_transfer.complexity.rademacher` under attack for the :math:`\ell_1` ball of
        that radius, on the source's training images. The intercepts are left out.
    ``objective``, ``objective_upper``
        The penalty plus the last epoch's loss on attacked batches, or plus a proved upper bound on
        the final robust loss.

    Parameters
    ----------
    records
        The records of one experiment, finished or not.
    longer
        Whether to tabulate, in place of the grid, the few fits that were repeated with four times
        the epochs as a check of convergence.

    Examples
    --------
    >>> from robust_transfer.experiments import reproduce_l1
    >>> grid = {"radii": [0], "penalties": [0, 1], "seeds": [0], "epochs": 1}
    >>> records = reproduce_l1(domains=["mnist_5k", "optdigits"], **grid, progress=False)
    >>> l1_table(records).loc[1, ["penalty", "target", "zeros"]].to_dict()
    {'penalty': 1.0, 'target': 'optdigits', 'zeros': 1.0}
    """
    records = _of_one_experiment(records)
    try:
        cells: dict[tuple[float, float], _BySeed] = defaultdict(dict)
        units = {}
        for record in records:
            settings = record.settings
            if "penalty" not in settings:
                units[settings["eps"]] = record.results
            elif settings["longer"] == longer:
                cells[settings["eps"], settings["penalty"]][record.seed] = record
        rows = [
            row
            for eps, penalty in sorted(cells)
            for row in _rows(cells[eps, penalty], cells.get((eps, 0), {}), units.get(eps))
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"records holds a damaged record of l1 ({error!r}); put back a copy, or move it away."
        ) from error
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _of_one_experiment(records: Iterable[Record]) -> list[Record]:
    if not isinstance(records, Iterable) or isinstance(records, str):
        raise TypeError(f"records is {records!r}; pass a list, such as read_records(folder).")
    records = list(records)
    for record in records:
        if not isinstance(record, Record):
            raise TypeError(f"records holds {record!r}; pass what read_records returns.")
        if record.experiment != "l1":
            raise ValueError(f"records holds {record!r}; pass records of the l1 experiment.")
    if len({record.name for record in records}) < len(records) or any(
        _hashes(record) != _hashes(records[0]) for record in records
    ):
        raise ValueError("records repeats a run, or mixes data sets; pass one folder's records.")
    return records


def _hashes(record: Record) -> dict[str, str]:
    return {name: about["sha256"] for name, about in record.data.items()}


def _rows(
    fits: _BySeed, unpenalised: _BySeed, unit: dict[str, float] | None
) -> Iterator[dict[str, Any]]:
    """Yield the rows of one radius and penalty."""
    settings = next(iter(fits.values())).settings
    source, results = settings["source"], [fit.results for fit in fits.values()]
    shared = {name: settings[name] for name in ("eps", "penalty", "source")}
    shared |= {"seeds": len(fits)} | _about_the_weights(results, settings["penalty"], unit)

    def standard(domain: str) -> float:
        return float(np.mean([result["domains"][domain]["standard"] for result in results]))

    def survived(domain: str, among: _BySeed = fits) -> _Outcomes:
        return np.stack([_unpack(among[seed].results["domains"][domain]) for seed in fits])

    for target in settings["targets"]:
        home, away = survived(source), survived(target)
        row = shared | {"target": target, "source_SA": standard(source), "SA": standard(target)}
        row |= _summary("source_RA", home) | _summary("RA", away) | _summary("drop", home, -away)
        if fits.keys() <= unpenalised.keys():
            home, away = home - survived(source, unpenalised), away - survived(target, unpenalised)
            row |= _summary("source_change", home) | _summary("target_change", away)
            row |= _summary("drop_change", home, -away)
        yield row


def _about_the_weights(
    results: list[dict[str, Any]], penalty: float, unit: dict[str, float] | None
) -> dict[str, float]:
    def mean(name: str, power: int = 1) -> float:
        return float(np.mean([result[name] ** power for result in results]))

    about = {name: mean(name) for name in ("norm", "zeros", "W")}
    about["objective"] = mean("loss") + penalty * mean("norm")
    about["objective_upper"] = mean("loss_upper") + penalty * mean("norm")
    if unit is not None:
        about |= {f"complexity_{end}": unit[end] * mean("W", 2) for end in ("lower", "upper")}
    return about


def _summary(name: str, *terms: _Outcomes) -> dict[str, float]:
    """Describe a sum of means over test images, with one term for each domain."""
    by_seed = np.sum([term.mean(axis=1) for term in terms], axis=0)
    # All seeds meet the same images, so more seeds do not make more samples.
    stderr = sum(_deviation(term.mean(axis=0)) / math.sqrt(term.shape[1]) for term in terms)
    return {name: by_seed.mean(), f"{name}_sd": _deviation(by_seed), f"{name}_stderr": stderr}


def _deviation(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else math.nan


def _unpack(result: dict[str, Any]) -> NDArray[np.float64]:
    packed = np.frombuffer(base64.b64decode(result["survived"], validate=True), dtype=np.uint8)
    if len(packed) != math.ceil(result["size"] / 8):
        raise ValueError("survived does not have one bit for each image")
    return np.unpackbits(packed, count=result["size"]).astype(np.float64)
