#!/usr/bin/env bash
# Runs an arm64 program under QEMU, on the cross-build's libraries. Usage: emulate.sh PROGRAM [ARGUMENT...]
set -euo pipefail
# shellcheck source=cross/folders.sh
. "$(dirname "$0")/folders.sh"

[ -d "$sysroot" ] || { echo "There are no arm64 libraries in $sysroot: run cross/build.sh arm64" >&2; exit 2; }
# GStreamer's plugin scanner is an arm64 program too, which the kernel could not start.
export GST_REGISTRY_FORK=no GST_REGISTRY=$cross_dir/gstreamer-registry.bin
export GST_PLUGIN_SYSTEM_PATH=$sysroot/usr/lib/aarch64-linux-gnu/gstreamer-1.0
# An Orin's cores are ARMv8.2, as this one is. QEMU's default has later instructions, which would hide their use.
exec qemu-aarch64 -cpu cortex-a76 -L "$sysroot" "$@"
