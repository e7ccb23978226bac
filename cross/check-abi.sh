#!/usr/bin/env bash
# Fails if a binary needs a library, or a version of one, that the package's Depends does not promise.
# Those versions are JetPack 6's, and the libraries that we link against are newer.
# Usage: check-abi.sh BINARY [SYSROOT], with the SYSROOT of a binary for another architecture.
set -euo pipefail

binary=$(realpath -e -- "${1:?name the binary}")
sysroot=${2:+$(realpath -e -- "$2")}
depends=$(sed -n '/^Depends:/,/^[A-Z]/p' "$(dirname "$0")/debian/control")
promised() { grep -oP " \Q$1\E \(>= \K[^)]+" <<<"$depends" || true; }

# By the symbols' own versions, since the loader refuses even a weak symbol that is too new.
glibc=$(promised libc6)
symbols=$(readelf --dyn-syms --wide "$binary" | { grep -oP '\S+@GLIBC_[0-9.]+' || true; })
[ -n "$symbols" ] || { echo "$1 is not linked to glibc" >&2; exit 1; }
failed=0
while read -r version; do
    if dpkg --compare-versions "$version" gt "$glibc"; then
        echo "$1 needs glibc $version, and JetPack 6 has $glibc: $(grep "_$version\$" <<<"$symbols" | xargs)" >&2
        failed=1
    fi
done < <(grep -oP '@GLIBC_\K.*' <<<"$symbols" | sort -u)

# The other libraries do not version their symbols, but their packages record when each one came.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p debian/momentd/DEBIAN
touch debian/control
cp "$binary" debian/momentd/binary
options=()
if [ -n "$sysroot" ]; then
    export DEB_HOST_ARCH=arm64 DEB_HOST_GNU_TYPE=aarch64-linux-gnu
    options=(-S"$sysroot" -l"$sysroot/usr/lib/aarch64-linux-gnu" -l"$sysroot/lib/aarch64-linux-gnu")
fi
needs=$(dpkg-shlibdeps -O --warnings=0 -xlibc6 "${options[@]}" debian/momentd/binary)
while read -r package _ version; do
    floor=$(promised "$package")
    if [ -z "$floor" ]; then
        echo "$1 needs $package, which cross/debian/control does not list with a version" >&2
        failed=1
    elif dpkg --compare-versions "$version" gt "$floor"; then
        echo "$1 needs $package $version, and cross/debian/control promises only $floor" >&2
        failed=1
    fi
done < <(tr , '\n' <<<"${needs#*=}" | tr -d '()' | grep .)
exit $failed
