"""Rebuild the tables of the two papers and of the docs. `make tables` runs these."""
