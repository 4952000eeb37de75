"""Whether synthetic shots make a predictor better on unseen real ones."""
