# Simulated video. `fusiontool hotspot simulate` writes the videos and the labels.
output: ../runs/demo/hotspot
simulate: {cameras: 2, discharges: 5, frames: 150, width: 640, height: 512}
videos: ../runs/demo/hotspot/simulated/*.00[1-4]_*.h5
labels: ../runs/demo/hotspot/simulated/labels.csv
classify:
  videos: ../runs/demo/hotspot/simulated/*.005_*.h5
