"""Settings, the list of members, the run's folder and the order of the stages."""

STAGES = ("plan", "prepare", "train", "evaluate", "report")
