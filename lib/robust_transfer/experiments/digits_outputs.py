"""The tables and figures that the digits experiment writes beside its records."""

from collections.abc import Sequence

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from robust_transfer.experiments.digits_table import digits_table, discrepancy_table
from robust_transfer.experiments.records import Record
from robust_transfer.plots import heat_map, use_style
from robust_transfer.plots.display import render

_METHODS = ("standard", "adversarial")


def outputs(records: Sequence[Record]) -> dict[str, bytes]:
    """Return the content of each file, by name. A run that has no record yet leaves a gap."""
    table, discrepancies = digits_table(records), discrepancy_table(records)
    files = {"table.csv": _csv(table), "discrepancies.csv": _csv(discrepancies)}
    if table.empty:
        return files
    with mpl.rc_context():
        use_style()
        return files | {
            "accuracy.png": render(_heat_maps(table, ("SA", "RA"), (0, 100))),
            "drops.png": render(_heat_maps(table, ("SA_drop", "RA_drop"), (-100, 100))),
            "training.png": render(_learning_curves(records)),
        }


def _csv(table: pd.DataFrame) -> bytes:
    return table.to_csv(index=False, float_format="%.6g", lineterminator="\n").encode()


def _heat_maps(table: pd.DataFrame, measures: Sequence[str], limits: tuple[int, int]) -> Figure:
    domains = list(table["target"].unique())
    figure = Figure(figsize=(4 + 1.2 * len(domains), 3 + len(domains)))
    for axes, method in zip(figure.subplots(2, 2), _METHODS, strict=True):
        part = table[table["method"] == method]
        for ax, measure in zip(axes, measures, strict=True):
            values, errors = (
                100
                * part.pivot(index="source", columns="target", values=name).reindex(
                    index=domains, columns=domains
                )
                for name in (measure, f"{measure}_stderr")
            )
            heat_map(ax, values, errors=errors, rows=domains, columns=domains, limits=limits)
            title = f"{measure.replace('_', ' ')} (%), {method} training"
            ax.set(title=title, xlabel="target", ylabel="source")
    return figure


def _learning_curves(records: Sequence[Record]) -> Figure:
    figure = Figure(figsize=(9, 3.6))
    for ax, method in zip(figure.subplots(1, 2, sharey=True), _METHODS, strict=True):
        runs = [record for record in records if record.settings.get("method") == method]
        for record, marker in zip(runs, "os^vDP*Xh", strict=False):
            accuracy = [100 * value for value in record.results["training"]["accuracy"]]
            epochs = range(1, len(accuracy) + 1)
            ax.plot(epochs, accuracy, marker=marker, label=record.settings["source"])
        ax.set(title=f"{method} training", xlabel="epoch", ylabel="accuracy on the batches (%)")
        ax.locator_params(axis="x", integer=True)
        if runs:
            ax.legend()
    return figure
