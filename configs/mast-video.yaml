# One MAST discharge in visible light. It has no labels, so classify it with another run's model:
#   fusiontool hotspot classify configs/mast-video.yaml --model runs/demo/hotspot/model
output: ../runs/mast-video
videos: ${FUSIONTOOL_DATA}/video/mast_discharge.h5
detect:
  background_size: 48  # The frames are only 320 px wide.
