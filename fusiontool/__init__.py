"""Synthetic tokamak discharges and hot-spot detection in reactor video."""

__version__ = "0.5.0"
