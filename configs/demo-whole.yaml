# Simulated whole discharges. They form the classes `disruptive` and `quiet` by themselves.
#   fusiontool augment simulate configs/demo-whole.yaml
output: ../runs/demo/whole
simulate: {kind: whole_discharges, shots: 40}
data:
  path: ../runs/demo/whole/simulated/shots.h5
