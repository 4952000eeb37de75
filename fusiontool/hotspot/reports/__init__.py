"""The pages that the hotspot commands write."""
