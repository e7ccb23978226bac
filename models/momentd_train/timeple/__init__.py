"""The compact TimePLE model."""
