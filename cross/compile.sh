#!/usr/bin/env bash
# Cross-compiles momentd for arm64, and prints the binary's path. QUICK=1 trades its speed for the compiler's.
set -euo pipefail
# shellcheck source=cross/folders.sh
. "$(dirname "$0")/folders.sh"
cd "$(dirname "$0")/.."

triple=aarch64-unknown-linux-gnu
# The standard library must be of the compiler's own version.
conda_rust=1.94.0

has_library() { compgen -G "$("$1" --print target-libdir --target $triple 2>/dev/null)/libstd-*.rlib" >/dev/null; }

# Two runs at once would fetch into the same folders.
mkdir -p "$cross_dir"
exec 9>"$cross_dir/lock"
flock 9

if ! has_library rustc; then
    if command -v micromamba >/dev/null; then
        if ! has_library "$cross_dir/rust/bin/rustc"; then
            echo "Fetching Rust $conda_rust into $cross_dir/rust" >&2
            rm -rf "$cross_dir/rust"
            # Its dependencies are a C toolchain, which the machine has.
            micromamba create --quiet --yes --no-deps --override-channels -c conda-forge -p "$cross_dir/rust" \
                {rust,rust-std-x86_64-unknown-linux-gnu,rust-std-$triple}=$conda_rust >&2
        fi
        export RUSTC=$cross_dir/rust/bin/rustc
    elif ! rustup target add $triple >&2; then
        echo "Rust has no standard library for $triple: install rustup or micromamba, either of which can fetch it." >&2
        exit 2
    fi
fi
[ -d "$sysroot" ] || cross/sysroot.sh "$sysroot"

export PKG_CONFIG_ALLOW_CROSS=1 PKG_CONFIG_SYSROOT_DIR=$sysroot
export PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig:$sysroot/usr/share/pkgconfig
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
# Unlike RUSTFLAGS, this is not split at spaces.
export CARGO_ENCODED_RUSTFLAGS=-Clink-arg=--sysroot=$sysroot

# The host's clippy does not fit another compiler.
unset RUSTC_WORKSPACE_WRAPPER

if [ -n "${QUICK:-}" ]; then
    profile=dev folder=debug
else
    profile=release folder=release
fi
# A target folder of its own, so that it does not wait for the native build's lock.
CARGO_INCREMENTAL=0 cargo build --locked --target $triple --target-dir "$cross_dir/target" --profile $profile >&2
echo "$cross_dir/target/$triple/$folder/momentd"
