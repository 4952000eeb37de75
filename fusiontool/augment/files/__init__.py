"""The HDF5 files of the augment stages. xarray opens each of them."""
