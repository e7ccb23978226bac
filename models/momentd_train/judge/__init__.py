"""How likely a candidate is to be what was asked for."""
