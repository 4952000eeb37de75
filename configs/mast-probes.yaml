# MAST magnetic probes in a long CSV. The records outlast the plasma, so the current marks its end.
output: ../runs/mast-probes
data:
  path: ${FUSIONTOOL_DATA}/shots/mast_probes/train.csv
  shot_column: shot_index
  signals: [plasma_current, XMA_CCBV12, XMA_CCBV20, XMA_OBR03, XMA_OBR14]
  end: plasma_current
  window: 0.15
  step: 0.001
