"""Synthetic discharges from a Student-t state-space model.

Equation numbers are those of Rath et al. (2022), Data augmentation for disruption prediction via
robust surrogate models, Journal of Plasma Physics 88, doi:10.1017/S0022377822000769.
"""
