"""Measures of how closely samples resemble real shots."""
