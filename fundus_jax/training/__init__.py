"""One trainer: the step, the ensemble, the loop and its checkpoints."""
