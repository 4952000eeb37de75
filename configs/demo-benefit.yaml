# A disruption task on simulated shots: five disruptions of mixed kinds are all that training has.
#   fusiontool augment simulate configs/demo-benefit.yaml
#   fusiontool augment benefit configs/demo-benefit.yaml
output: ../runs/demo/benefit
simulate: {shots: 40}
data:
  path: ../runs/demo/benefit/simulated/shots.h5
  signals: [beta_n, li, kappa, q95, greenwald_fraction]
  classes:
    disruptive: [1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008, 1009, 1010, 1011, 1012, 1013,
      1014, 1015, 2001, 2002, 2003, 2004, 2005, 2006, 2007, 2008, 2009, 2010, 2011, 2012, 2013,
      2014, 2015, 3001, 3002, 3003, 3004, 3005, 3006, 3007, 3008, 3009, 3010, 3011, 3012, 3013,
      3014, 3015]
    quiet: [4001, 4002, 4003, 4004, 4005, 4006, 4007, 4008, 4009, 4010, 4011, 4012, 4013, 4014,
      4015, 4016, 4017, 4018, 4019, 4020, 4021, 4022, 4023, 4024, 4025, 4026, 4027, 4028, 4029,
      4030, 4031, 4032, 4033, 4034, 4035, 4036, 4037, 4038, 4039, 4040]
  flat_top: ip
  onset: phase
  step: 0.025
