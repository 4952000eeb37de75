# TCABR's discharges. Put its netCDF files in the folder below.
output: ../runs/tcabr
data:
  path: ../data/tcabr
  signals: [IPlasma, VLoop]
  classes: shot_type
  step: 0.0002
