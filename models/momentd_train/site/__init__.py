"""The site adapter: what a refresh trains, and how."""
