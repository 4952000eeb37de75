"""The streaming detector and tracker, and the tracks they produce."""
