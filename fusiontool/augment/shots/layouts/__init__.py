"""The file layouts of discharges, each reduced to a `Record` per shot."""
