# Simulated shots. `fusiontool augment simulate` writes the file that data.path names.
output: ../runs/demo/augment
data:
  path: ../runs/demo/augment/simulated/shots.h5
  signals: [beta_n, li, kappa, q95, greenwald_fraction]
  classes:
    locked_mode: [1001, 1002, 1003, 1004, 1005, 1006]
    rmp_locked_mode: [2001, 2002, 2003, 2004]
    density_limit: [3001, 3002, 3003]
  flat_top: ip
  onset: phase
  step: 0.025
evaluate:
  reference: [4001, 4002, 4003, 4004, 4005]
  compare: [published]
