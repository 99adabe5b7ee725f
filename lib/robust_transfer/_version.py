"""The library's version, where the subpackages can read it."""

__version__ = "0.1.0"
