# FAIR-MAST's level 2 shots. Copy some SHOT.zarr folders to the path below.
output: ../runs/fair-mast
data:
  path: ../data/fair-mast
  signals: [summary/ip, summary/power_radiated]
  step: 0.001
