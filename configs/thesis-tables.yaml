# The thesis's grid on simulated video, as `make tables` runs it: 150 settings and `temporal`.
output: ../runs/tables/hotspot
seed: 14
simulate: {cameras: 2, discharges: 8, frames: 300, width: 1024, height: 768}
videos: ../runs/tables/hotspot/simulated
labels: ../runs/tables/hotspot/simulated/labels.csv
train:
  holdout: 0.25
  crop_size: 112    # half the thesis's side, so that two cores with bfloat16 finish within the hour
sweep:
  validation: 0.33
