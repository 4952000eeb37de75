"""The scenes and seeds on which the two hotspot methods are compared."""

# Fixed before the temporal method was written. It was developed on seeds below 1000.
TRAINING_SEED, TRAINING = 5100, {"cameras": 4, "discharges": 4}
TEST_SEEDS, TEST = range(5101, 5109), {"cameras": 4, "discharges": 1}
