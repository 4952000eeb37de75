# A VEST discharge in IMAS's HDF5 files. For more shots, name the folder above theirs.
output: ../runs/vest-imas
data:
  path: ${FUSIONTOOL_DATA}/shots/vest_imas
  signals: [magnetics/ip, magnetics/diamagnetic_flux, magnetics/flux_loop/0/flux]
