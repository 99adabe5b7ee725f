import numpy as np
import pytest
from matplotlib.figure import Figure

from robust_transfer.plots import heat_map

LABELS = {"rows": ["a", "b"], "columns": ["c", "d"]}


def test_each_number_is_in_its_cell_in_ink_that_can_be_read():
    ax = Figure().subplots()
    heat_map(ax, [[1, 99], [np.nan, 40]], errors=[[0.26, np.nan], [1, 2]], **LABELS)
    found = [(text.get_position(), text.get_text(), text.get_color()) for text in ax.texts]
    assert found == [
        ((0, 0), "1.0\n±0.3", "white"),
        ((1, 0), "99.0", "black"),
        ((1, 1), "40.0\n±2.0", "white"),
    ]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b"]


def test_a_scale_through_zero_shows_signs():
    ax = Figure().subplots()
    heat_map(ax, [[-3, 3], [-0.01, 0]], limits=(-5, 5), **LABELS)
    assert [text.get_text() for text in ax.texts] == ["-3.0", "+3.0", "+0.0", "+0.0"]


def test_a_wrong_shape_is_named():
    with pytest.raises(ValueError, match=r"errors has shape \(2,\)"):
        heat_map(Figure().subplots(), np.zeros((2, 2)), errors=[1, 2], **LABELS)
