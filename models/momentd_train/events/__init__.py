"""The event head: how many events a stretch of footage has, and when, with no query."""
