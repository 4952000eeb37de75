# MAST discharges as disruption-py writes them, aligned on time_until_disrupt.
output: ../runs/mast-disruptionpy
data:
  path: ${FUSIONTOOL_DATA}/shots/disruptionpy/dataset.h5
  signals: [ip, n_e, p_nbi, dalpha]
  window: 0.2
