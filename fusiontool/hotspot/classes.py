"""The classes of bright events, in the thesis's order."""

NO_HOT_SPOT, HOT_SPOT, ANOMALY = CLASSES = ("no_hot_spot", "hot_spot", "anomaly")
HOT = CLASSES.index(HOT_SPOT)
