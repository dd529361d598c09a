"""On the device: what one member sees of a photograph."""
