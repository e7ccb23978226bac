#!/usr/bin/env bash
# Unpacks Debian 12's arm64 libraries into a folder, to link against and to run under QEMU. Nothing is installed.
# Usage: sysroot.sh FOLDER. DEBIAN_MIRROR names a mirror; the default is the one that this machine uses.
set -euo pipefail

sysroot=$(realpath -m -- "${1:?name the folder}")
[ ! -e "$sysroot" ] || { echo "$sysroot exists already" >&2; exit 2; }

# shellcheck disable=SC2016 # apt expands this.
mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' | sed -n 1p)}
if [ -z "$mirror" ]; then
    echo "apt has no lists for Debian 12 here: run apt-get update, or set DEBIAN_MIRROR to a Debian mirror's URL" >&2
    exit 2
fi

mkdir -p "$(dirname "$sysroot")"
scratch=$(mktemp -d "$sysroot.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
mkdir -p lists/partial archives/partial none root/DEBIAN
touch status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bookworm main" >sources.list
# The machine's hooks act on its own lists and cache.
printf '#clear %s;\n' APT::Update::Post-Invoke APT::Update::Post-Invoke-Success Acquire::IndexTargets::deb::DEP-11 >apt.conf
private_apt() {
    apt-get -qq -y -c apt.conf -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)" \
        -o Acquire::Languages=none -o Acquire::Retries=3 -o Acquire::GzipIndexes=false \
        -o Dir::Cache="$scratch" -o Dir::State::lists="$scratch/lists" -o Dir::State::status="$scratch/status" \
        -o Dir::Etc::sourcelist="$scratch/sources.list" -o Dir::Etc::sourceparts="$scratch/none" "$@" >&2
}

echo "Fetching arm64 libraries into $sysroot" >&2
private_apt update --error-on=any
private_apt install --download-only --no-install-recommends \
    libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev gstreamer1.0-plugins-base libstdc++6
# For videoflip, which needs none of this package's many dependencies.
private_apt download gstreamer1.0-plugins-good

for package in archives/*.deb ./*.deb; do
    dpkg-deb --extract "$package" root
    # Where dpkg-shlibdeps looks for the version that brought each symbol.
    dpkg-deb --info "$package" symbols >>root/DEBIAN/symbols 2>/dev/null || true
done
find root -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
    ln -sfnr "root$(readlink "$link")" "$link"
done
mv root "$sysroot"
