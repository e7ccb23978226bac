#!/usr/bin/env bash
# Shows that the build refuses a binary that JetPack 6 could not load. Run it after `cross/build.sh arm64`.
set -euo pipefail
cd "$(dirname "$0")/../.."
. tests/package/checks.sh
. cross/folders.sh

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Usage: calling FUNCTION [LIBRARY]. Prints the path of an arm64 program that calls it.
calling() {
    aarch64-linux-gnu-gcc --sysroot="$sysroot" -x c - ${2:+"-l$2"} -o "$scratch/$1" \
        <<<"int $1(void); int main(void) { return $1(); }"
    echo "$scratch/$1"
}

check "a function of GStreamer 1.20 passes" cross/check-abi.sh "$(calling gst_is_initialized gstreamer-1.0)" "$sysroot"
check "one of glibc 2.36 fails" refuses 'needs glibc 2.36.*arc4random' cross/package.sh "$(calling arc4random)" "$scratch"
check "one of GStreamer 1.22 fails" refuses 'needs libgstreamer1.0-0 1.2[12]' \
    cross/package.sh "$(calling gst_query_new_selectable gstreamer-1.0)" "$scratch"
check "one of GLib 2.74 fails" refuses 'needs libglib2.0-0 2.7[34]' \
    cross/package.sh "$(calling g_idle_add_once glib-2.0)" "$scratch"
check "a library that Depends lacks fails" refuses 'needs zlib1g' cross/package.sh "$(calling zlibVersion z)" "$scratch"
finish
