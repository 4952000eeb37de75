"""Synthetic tokamak discharges and hot-spot detection in reactor video."""

__version__ = "0.7.0"
FORMAT_VERSION = 5
