"""Score sets of samples against real shots, and explain the scores."""
