"""The default method: appearance joined with the light curve, growth and motion."""
