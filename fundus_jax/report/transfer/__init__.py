"""The report of Christopher's study."""
