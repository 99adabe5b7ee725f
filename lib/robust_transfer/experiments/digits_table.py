"""The digits experiment as tidy tables: ours, from records, and the paper's."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_transfer.experiments.records import Record

_COLUMNS = (
    *("method", "source", "target", "size", "SA", "SA_stderr", "RA", "RA_stderr"),
    *("SA_drop", "SA_drop_stderr", "RA_drop", "RA_drop_stderr", "excess", "excess_stderr"),
    *("sample_size", "sample_RA", "reattacked_RA", "warnings"),
)

# Table 1 of Deng et al. (2023), in percent. A row is a source: SA and RA on each target in turn.
_PAPER_DOMAINS = ("mnist", "mnist_m", "svhn", "synth_digits", "usps")
_PAPER = {
    "standard": (
        (98.8, 95.9, 34.7, 15.3, 16.0, 5.9, 25.0, 7.8, 49.9, 27.9),
        (97.2, 76.7, 94.1, 28.5, 33.9, 0.0, 49.1, 1.7, 63.6, 5.3),
        (59.6, 32.7, 47.2, 5.2, 87.5, 6.0, 84.3, 28.4, 64.5, 22.5),
        (83.6, 57.0, 57.9, 9.1, 73.0, 3.8, 96.1, 59.8, 82.7, 40.4),
        (67.0, 54.3, 25.8, 13.1, 9.6, 5.1, 31.2, 13.1, 98.7, 94.1),
    ),
    "adversarial": (
        (99.0, 98.3, 49.5, 31.9, 19.4, 14.6, 32.2, 17.3, 59.7, 38.8),
        (96.9, 94.5, 93.0, 76.8, 26.9, 11.5, 46.4, 25.4, 66.5, 46.8),
        (56.2, 46.6, 43.3, 18.0, 76.2, 42.6, 78.9, 60.2, 66.8, 51.3),
        (84.9, 75.6, 58.0, 25.8, 64.1, 17.9, 95.6, 84.8, 82.6, 64.8),
        (72.3, 65.6, 24.1, 15.4, 9.7, 5.3, 30.1, 16.8, 98.9, 97.5),
    ),
}


def digits_table(records: Iterable[Record]) -> pd.DataFrame:
    """Return one row for each method, source and target in the records of a digits experiment.

    Accuracies are fractions. Each ``_stderr`` is the standard error from sampling the test images;
    it does not cover another run of training.

    ``size``, ``SA``, ``RA``
        The number of test images, and the accuracies on them, RA under the paper's attack.
    ``SA_drop``, ``RA_drop``
        The accuracy on the source minus that on the target. The paper's Δ is the negative of this.
    ``excess``
        ``RA_drop - SA_drop``: positive where robust accuracy transfers worse.
    ``sample_size``, ``sample_RA``, ``reattacked_RA``
        A fixed sample of the test images, RA on it, and what is left after the stronger attack.
    ``warnings``
        The attacks' reasons, if any, to distrust an RA.
    """
    rows = []
    for record in _of_digits(records):
        if "method" in record.settings:
            try:
                rows += list(_rows(record))
            except (KeyError, TypeError, ValueError, AttributeError) as error:
                raise _incomplete(record) from error
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def discrepancy_table(records: Iterable[Record]) -> pd.DataFrame:
    """Return the discrepancies from each source's training images to each target's test images.

    They are of linear classifiers with :math:`p = 2` and :math:`W = 1` on grey pixels, as
    :func:`~robust_transfer.complexity.discrepancy` computes them. Beside ``source`` and ``target``
    the columns are ``standard``, which is exact, and ``adversarial_lower`` and
    ``adversarial_upper``, at the paper's radius. Where source and target are one domain, the value
    is sampling noise.
    """
    columns = ["source", "target", "standard", "adversarial_lower", "adversarial_upper"]
    rows = []
    for record in _of_digits(records):
        if "method" not in record.settings:
            try:
                rows += [[pair[name] for name in columns] for pair in record.results["pairs"]]
            except (KeyError, TypeError) as error:
                raise _incomplete(record) from error
    return pd.DataFrame(rows, columns=columns)


def published_digits_table() -> pd.DataFrame:
    """Return Table 1 of Deng et al. (2023), in the form of :func:`digits_table`.

    The paper gives no test sizes, so those and the standard errors are NaN.

    >>> table = published_digits_table().set_index(["method", "source", "target"])
    >>> table.loc[("standard", "mnist", "usps"), ["SA", "SA_drop"]].round(3).tolist()
    [0.499, 0.489]
    """
    rows = []
    for method, percentages in _PAPER.items():
        accuracies = np.reshape(percentages, (5, 5, 2)) / 100
        for i, j in np.ndindex(5, 5):
            drops = accuracies[i, i] - accuracies[i, j]
            names = {"method": method, "source": _PAPER_DOMAINS[i], "target": _PAPER_DOMAINS[j]}
            values = (*accuracies[i, j], *drops, drops[1] - drops[0])
            measures = ("SA", "RA", "SA_drop", "RA_drop", "excess")
            rows.append(names | dict(zip(measures, values, strict=True)) | {"warnings": ""})
    return pd.DataFrame(rows, columns=list(_COLUMNS))


def _of_digits(records: Iterable[Record]) -> list[Record]:
    if not isinstance(records, Iterable) or isinstance(records, str):
        raise TypeError(f"records is {records!r}; pass a list, such as read_records(folder).")
    found = list(records)
    for record in found:
        if not isinstance(record, Record) or record.experiment != "digits":
            raise ValueError(f"records holds {record!r}; pass records of the digits experiment.")
    if len({record.name for record in found}) < len(found):
        raise ValueError("records holds one run twice; make a table of each folder on its own.")
    return found


def _incomplete(record: Record) -> ValueError:
    return ValueError(
        f"The results in {record.name}.record.json are damaged. "
        "Put back a copy, or move it away to have the run done again."
    )


def _rows(record: Record) -> Iterator[dict[str, Any]]:
    method, source = record.settings["method"], record.settings["source"]
    targets = record.results["targets"]
    at_home = _as_levels(targets[source]["outcomes"])
    for target, result in targets.items():
        levels, sample = _as_levels(result["outcomes"]), _as_levels(result["reattack_outcomes"])
        row = {"method": method, "source": source, "target": target, "size": len(levels)}
        for name, level in [("SA", 1), ("RA", 2)]:
            row |= {name: np.mean(levels >= level), f"{name}_stderr": _stderr(levels >= level)}
            row |= _difference(f"{name}_drop", at_home >= level, levels >= level, target == source)
        # SA - RA is the share of images at level 1, so the excess is a difference of two means.
        row |= _difference("excess", levels == 1, at_home == 1, target == source)
        yield row | {
            "sample_size": len(sample),
            "sample_RA": np.mean(sample >= 2),
            "reattacked_RA": np.mean(sample == 3),
            "warnings": " ".join(result["warnings"]),
        }


def _as_levels(outcomes: str) -> NDArray[np.int64]:
    if not outcomes or set(outcomes) - set("0123"):
        raise ValueError("an outcome is a digit from 0 to 3")
    return np.array(list(outcomes), dtype=np.int64)


def _stderr(hits: NDArray[np.bool_]) -> float:
    return float(np.sqrt(hits.var() / len(hits)))


def _difference(
    name: str, first: NDArray[np.bool_], second: NDArray[np.bool_], same_images: bool
) -> dict[str, float]:
    error = 0.0 if same_images else float(np.hypot(_stderr(first), _stderr(second)))
    return {name: float(first.mean() - second.mean()), f"{name}_stderr": error}
