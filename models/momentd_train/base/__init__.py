"""The base bundle: its recipe, each stage of its training, and its export."""
