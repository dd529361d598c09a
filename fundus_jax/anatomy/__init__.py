"""Finding the field of view and the optic disc."""
