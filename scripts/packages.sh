#!/usr/bin/env bash
# Installs the system packages that are missing: `build` to build and run momentd, `cross` to build it for arm64 too,
# `test` to test it all.
set -euo pipefail

packages=(
    ca-certificates tzdata g++ dpkg-dev pkg-config libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev
    gstreamer1.0-plugins-base gstreamer1.0-plugins-good gstreamer1.0-plugins-bad gstreamer1.0-libav
    gstreamer1.0-plugins-ugly glib-networking
)
if [ "${1:?say build, cross or test}" = test ]; then
    packages+=(
        gstreamer1.0-tools gstreamer1.0-x libgstrtspserver-1.0-dev python3-gi gir1.2-gst-rtsp-server-1.0
        chromium minisign mosquitto mosquitto-clients openssl python3-venv
        default-jre-headless jq man-db procps systemd systemd-container
    )
fi
if [ "$1" != build ] && [ "$(uname -m)" = x86_64 ]; then
    packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user debian-archive-keyring)
fi

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Make sure that the equivalents of these are installed: ${packages[*]}" >&2
    exit 0
fi
missing=()
for package in "${packages[@]}"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing ${missing[*]}" >&2
root=()
[ "$(id -u)" = 0 ] || root=(sudo)
"${root[@]}" apt-get update -qq
"${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
