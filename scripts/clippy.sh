#!/bin/sh
# As RUSTC_WORKSPACE_WRAPPER, it lints the crate while it is built. `cargo clippy` would go through every dependency again.
exec clippy-driver "$@" -D warnings
