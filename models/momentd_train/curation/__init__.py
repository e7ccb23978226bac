"""Checks labels, and makes new ones, by the agreement of two teachers."""
