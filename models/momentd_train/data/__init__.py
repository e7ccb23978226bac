"""Training and validation data."""
