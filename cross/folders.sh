# shellcheck shell=bash disable=SC2034
# Where the cross-build keeps its toolchain, libraries and objects. CROSS_DIR moves them.
cross_dir=$(realpath -m -- "${CROSS_DIR:-$(dirname "${BASH_SOURCE[0]}")/../.tools/cross}")
sysroot=$cross_dir/sysroot
