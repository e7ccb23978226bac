#!/usr/bin/env bash
# Writes OpenCV's sample videos tree.avi and vtest.avi to the folder $1, from the opencv-doc package. Nothing is installed.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
fetch() { (cd "$scratch" && apt-get download -qq -o APT::Sandbox::User=root opencv-doc); }
# The package lists may be missing or stale.
fetch || { if [ "$(id -u)" = 0 ]; then apt-get update -qq; else sudo apt-get update -qq; fi && fetch; }
dpkg-deb --fsys-tarfile "$scratch"/*.deb |
    tar -x -C "$scratch" --transform 's|.*/||' --wildcards '*/examples/data/tree.avi' '*/examples/data/vtest.avi'
mkdir -p "$1"
mv "$scratch"/*.avi "$1"
