"""The book's one visual style. Nothing here computes a result."""

from robust_transfer.plots.display import show
from robust_transfer.plots.heat import heat_map
from robust_transfer.plots.sliders import slider
from robust_transfer.plots.style import COLORS, use_style

__all__ = ["COLORS", "heat_map", "show", "slider", "use_style"]
