"""`fusiontool inspect` and `fusiontool init`, which serve both pipelines."""
