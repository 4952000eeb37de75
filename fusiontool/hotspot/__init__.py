"""Bright events in reactor video.

"The thesis" is D. Serrano Lozano (2021), Automatic detection of visible events in fusion reactors
with Deep Learning, bachelor's thesis, Universitat Politècnica de Catalunya.
"""
