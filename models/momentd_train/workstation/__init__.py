"""`momentd-train refresh`: collects a site's samples, has an adapter trained on them, and pushes it."""
