"""The subject head: its probes, and the fit of its weights to labelled footage."""
