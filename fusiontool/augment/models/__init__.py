"""Generative models of one class of prepared shots."""
