"""Decisions frame by frame, from nothing but the past."""
