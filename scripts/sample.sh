#!/usr/bin/env bash
# Writes OpenCV's sample video tree.avi to $1, from the opencv-doc package. Nothing is installed.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fetch() { (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User=root opencv-doc); }
# The package lists may be missing or stale.
fetch || { if [ "$(id -u)" = 0 ]; then apt-get update -qq; else sudo apt-get update -qq; fi && fetch; }
dpkg-deb --fsys-tarfile "$scratch"/*.deb | tar -xO --wildcards '*/examples/data/tree.avi' >"$scratch/tree.avi"
mkdir -p "$(dirname "$1")"
mv "$scratch/tree.avi" "$1"
