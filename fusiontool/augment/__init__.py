"""Synthetic discharges from a Student-t state-space model (Rath et al. 2022)."""
