# The shots of Rath et al. (2022), for those who have access to DIII-D data. Fetch the signals below
# and `ip` with disruption-py into data/diii-d.nc. This config has not been run on those shots.
output: ../runs/diii-d
method: published
data:
  path: ../data/diii-d.nc
  signals: [beta_n, li, kappa, q95, greenwald_fraction]
  classes:
    locked_mode_high_beta: [166463, 166464, 166465, 166466, 166468, 166469]
    locked_mode_elm_suppression: [166452, 166454, 166457, 166460]
    density_accumulation: [166933, 166934, 166937]
  flat_top: ip
  step: 0.025
  # onset: ../data/diii-d-onsets.csv  # Columns shot and onset; the paper does not list its own.
evaluate:
  # The paper chose these for the second class.
  reference: [166433, 166434, 166442, 166444, 166455]
  compare: [none, covariance, cross_covariance, sampled_covariance]
