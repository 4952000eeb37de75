"""Discharges: reading, aligning, resampling and simulating them."""
