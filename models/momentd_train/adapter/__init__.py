"""A site's adapter. `refresh.run` trains one, judges it and exports it; `model` is what it computes."""
