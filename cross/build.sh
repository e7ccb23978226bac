#!/usr/bin/env bash
# Builds the Debian package into target/deb, and prints its path. Usage: build.sh arm64|amd64
# QUICK=1 cross-compiles with little optimisation, for tests only.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
host=$(dpkg --print-architecture)
case $host:${1:-} in
    amd64:amd64 | arm64:arm64)
        scripts/packages.sh build >&2
        cargo build --release --locked
        cross/package.sh "$target/release/momentd" "$target/deb"
        ;;
    amd64:arm64)
        scripts/packages.sh cross >&2
        binary=$(cross/compile.sh)
        cross/package.sh "$binary" "$target/deb" ${QUICK:+"~quick"}
        ;;
    *)
        echo "Cannot build for '${1:-}' on $host: say arm64, or amd64 on an amd64 machine." >&2
        exit 2
        ;;
esac
