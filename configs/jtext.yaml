# J-TEXT discharges in the JDDB layout, grouped by plasma current.
output: ../runs/jtext
data:
  path: ${FUSIONTOOL_DATA}/shots/jtext
  signals:
    - plasma current
    - toroidal magnetic field
    - q95 proxy
    - line integral density(center chord)
    - C3 radiation
  classes:
    163kA: [1057019, 1057020, 1057036, 1057037, 1057041, 1057042]
    121kA: [1057000, 1057001, 1057002, 1057003, 1057004, 1057005]
    111kA: [1057039, 1057040, 1057083, 1057084, 1057085, 1057086]
