"""From trained members to predictions and metrics."""
