"""Retraining and measuring the shipped disc locator. See anatomy/MODEL_CARD.md."""
