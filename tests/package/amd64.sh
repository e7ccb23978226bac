#!/usr/bin/env bash
# Tests a package under a real systemd, in a container with no network. Its root is this machine's, under an overlay
# in memory, so nothing is installed here. Needs root. Usage: amd64.sh PACKAGE VIDEO [ASSETS]
# VIDEO is the sample of `make demo`, and ASSETS is what `momentd setup` fetched.
set -euo pipefail

here=$(realpath -- "$(dirname "$0")")
package=$(realpath -e -- "${1:?name the package}")
video=$(realpath -e -- "${2:?name the sample video}")
assets=$(realpath -e -- "${3:-${XDG_DATA_HOME:-$HOME/.local/share}/momentd/assets}")
[ "$(id -u)" = 0 ] || { echo "This test needs root, to start a container." >&2; exit 2; }
if getent passwd momentd >/dev/null || [ -e /etc/momentd ]; then
    echo "This test needs a machine that has no momentd user and no /etc/momentd." >&2
    exit 2
fi

if [ -z "${LAYERS:-}" ]; then
    # The mounts below end with this namespace. Two containers at once would share a name.
    LAYERS=$(mktemp -d)
    trap 'rmdir "$LAYERS"' EXIT
    LAYERS=$LAYERS flock /run/lock/momentd-test.lock unshare --mount "$0" "$package" "$video" "$assets"
    exit
fi

mount -t tmpfs -o size=4G layers "$LAYERS"
cd "$LAYERS"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work overlay root

# None of this machine's own services or policies.
rm -rf root/etc/systemd/system/* root/etc/{fstab,machine-id} root/usr/sbin/policy-rc.d root/var/lib/man-db/auto-update
rm -rf root/etc/dpkg/dpkg.cfg.d/* root/var/log/journal
touch root/etc/machine-id
echo momentd-test >root/etc/hostname
install -D -t root/srv/test "$here"/{checks.sh,lifecycle.sh,sandbox.sh}
install -m 644 "$package" root/srv/test/momentd.deb
install -m 644 "$video" root/srv/test/video.avi
cat >root/etc/systemd/system/lifecycle.service <<'UNIT'
[Unit]
SuccessAction=exit-force
FailureAction=exit-force

[Service]
Type=oneshot
ExecStart=/srv/test/lifecycle.sh
StandardOutput=append:/srv/test/log
UNIT

touch root/srv/test/log
options=(--quiet --directory=root --machine=momentd-test --register=no --private-network --link-journal=no)
# The container would otherwise not let the daemon read the clock's state.
options+=(--system-call-filter='adjtimex clock_adjtime')
# Without systemd outside, nothing can make a scope for the container.
[ -d /run/systemd/system ] || options+=(--keep-unit)
status=0
timeout 15m systemd-nspawn "${options[@]}" --console=read-only --bind-ro="${assets//:/\\:}:/srv/assets" \
    --boot -- --unit=lifecycle.service --show-status=no >console 2>&1 || status=$?
cat root/srv/test/log
if [ $status != 0 ] || ! grep -q ' passed, 0 failed$' root/srv/test/log; then
    echo "The container ended with status $status. Its console's last lines:" >&2
    tail -n 10 console >&2
    exit 1
fi
