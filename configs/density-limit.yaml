# The Open Density Limit Database (Alcator C-Mod). Put its CSV or HDF5 file at the path below.
output: ../runs/density-limit
data:
  path: ../data/DL_DataFrame.csv
  shot_column: discharge_ID
  signals: [density, plasma_current, toroidal_B_field, minor_radius, elongation, triangularity]
  classes: density_limit_phase  # Class 1 reaches the precursor phase, and class 0 does not.
  onset: density_limit_phase
  window: 0.5
