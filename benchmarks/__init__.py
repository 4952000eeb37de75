"""fusiontool beside its peers, in one run. `make bench` runs all; see `python -m benchmarks -h`."""
