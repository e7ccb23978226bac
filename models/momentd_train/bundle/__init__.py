"""Writes the bundles that the daemon loads."""
