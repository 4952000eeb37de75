"""The streaming detector and tracker, and the tracks they produce.

A *bin* is 2 x 2 pixels and a *block* is 4 x 4 bins. A *tile* is one of the wall's.
"""
