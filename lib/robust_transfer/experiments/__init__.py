"""Experiments, which combine the other subpackages, and the records of their runs."""

from robust_transfer.experiments.digits import reproduce_digits
from robust_transfer.experiments.records import Record, read_records, shipped_records
from robust_transfer.experiments.wide_relu import HeuristicEstimate, heuristic_relu_complexity

__all__ = [
    "HeuristicEstimate",
    "Record",
    "heuristic_relu_complexity",
    "read_records",
    "reproduce_digits",
    "shipped_records",
]
