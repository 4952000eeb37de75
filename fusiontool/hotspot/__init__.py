"""Bright events in reactor video (Serrano Lozano 2021)."""
