#!/usr/bin/env bash
# Installs, uses, upgrades and purges the package. amd64.sh runs this in its container.
set -euo pipefail
[ "$(hostname)" = momentd-test ] || { echo "This changes the system: run amd64.sh instead." >&2; exit 2; }
cd /srv/test
# shellcheck source=tests/package/checks.sh
. ./checks.sh
trap '[ $? = 0 ] || journalctl --no-pager -n 60 -u momentd -u momentd-setup' EXIT

config=/etc/momentd/momentd.toml
admin() { runuser -u momentd -- momentd "$@"; }
property() { systemctl show --value -p "$1" momentd; }
logged() { says "$2" journalctl -o cat -u "$1"; }
request() { mosquitto_rr -W 60 -t "momentd/momentd-test/$1" -e test/reply -m "$2"; }
# Keeps the answer in the file $1. The hand comes in at about 23 s.
finds_the_hand() {
    request query '{"text": "a hand"}' | tee "$1"
    jq -es '.[0] | .status == "ok" and .complete and (.moments[0].start_s | . > 20 and . < 27)' "$1"
}
gives_a_clip() {
    request evidence "$(jq '{answer_id, moment: 0, kind: "clip"}' before.json)" | jq -r .data | base64 -d >clip.mp4
    grep -q avcC clip.mp4
}
fed_since() { [ "$(property WatchdogTimestampMonotonic)" -gt "$1" ]; }
restarted_since() { [ "$(property MainPID)" != "$1" ] && systemctl is-active momentd; }
absent() { for path; do ! stat "$path" 2>/dev/null || return 1; done; }

# A machine with a camera, an Argus socket, two more disks, and no render group.
if getent group render >/dev/null; then groupdel render; fi
mknod -m 660 /dev/video9 c 1 5
chgrp video /dev/video9
systemd-run --quiet --unit=argus --socket-property=ListenStream=/tmp/argus_socket sleep infinity
install -d -m 777 /srv/allowed-disk /srv/other-disk
mkdir /etc/systemd/system/momentd.service.d
printf '[Service]\nExecStartPre=/srv/test/sandbox.sh\nReadWritePaths=/srv/allowed-disk\n' \
    >/etc/systemd/system/momentd.service.d/test.conf

check "it installs with no network" dpkg -i momentd.deb
check "the user is in the groups that exist" says '^momentd video$' id -Gn momentd
check "the service is enabled" systemctl is-enabled momentd
check "systemd-analyze verify has nothing to say" test -z "$(systemd-analyze verify momentd{,-setup}.service 2>&1 || echo failed)"
check "its exposure is at most 3" \
    systemd-analyze security --offline=true --threshold=30 /usr/lib/systemd/system/momentd.service
check "the man page renders" says 'momentd ground' man momentd
check "bash completes it" says momentd bash -c '. /usr/share/bash-completion/completions/momentd && complete -p momentd'
check "other users cannot read the footage" refuses 'Permission denied' runuser -u nobody -- ls /var/lib/momentd
check "other users cannot read the settings" refuses 'Permission denied' runuser -u nobody -- cat $config
check "setup says that it cannot download" eventually logged momentd-setup 'cannot download'

check "setup takes the files from a folder" says 'ready, in /var/lib/momentd/assets' admin setup --from /srv/assets
check "the service then becomes ready by itself" eventually systemctl is-active momentd
check "its restarts ran the failed setup again" systemctl is-active momentd-setup
pid=$(property MainPID) fed=$(property WatchdogTimestampMonotonic)
check "it runs as its own user" says '^momentd$' ps -o user= -p "$pid"
check "its sandbox reaches devices, Argus and an allowed disk" test -e /srv/allowed-disk/written

printf '\n[cameras.yard]\nsource = "/srv/test/video.avi"\n' >>$config
cp $config edited.toml
check "it reloads" systemctl reload momentd
check "it indexes the added camera" eventually logged momentd 'finished camera='
check "it answers over MQTT" finds_the_hand before.json
check "it encodes a clip" gives_a_clip
check "an administrator's doctor finds the same folders" says /var/lib/momentd admin doctor
check "it feeds the watchdog" eventually fed_since "$fed"
check "it is still the same process" test "$(property MainPID)" = "$pid"

# The next version has other default settings, and needs a file that only a mirror has.
dpkg-deb --raw-extract momentd.deb next
sed -i 's/^Version: .*/&+next/' next/DEBIAN/control
echo '# A new comment.' >>next$config
dpkg-deb -Znone --build next next.deb >/dev/null
tokenizer=$(echo /var/lib/momentd/assets/encoders/*/tokenizer.json)
mv "$tokenizer" tokenizer.json
systemd-run --quiet /usr/bin/python3 -c '
from http.server import HTTPServer, SimpleHTTPRequestHandler
class Mirror(SimpleHTTPRequestHandler):
    def translate_path(self, path): return "/srv/test/" + path.rpartition("/")[2]
HTTPServer(("127.0.0.1", 8000), Mirror).serve_forever()'
echo HF_ENDPOINT=http://127.0.0.1:8000 >>/etc/default/momentd

check "it upgrades" dpkg --force-confold -i next.deb
check "the upgrade restarts the service" eventually restarted_since "$pid"
check "the service downloaded what was missing" cmp tokenizer.json "$tokenizer"
check "the edited settings are kept" cmp edited.toml $config
check "it answers again" eventually finds_the_hand after.json
# A file that was indexed again would have a later date.
check "the footage is kept" jq -es '.[0].moments[0].start[:19] == .[1].moments[0].start[:19]' before.json after.json

pid=$(property MainPID)
check "it is removed" dpkg --remove momentd
check "the daemon has stopped" absent "/proc/$pid" /usr/bin/momentd
check "removal keeps settings, footage and weights" ls $config /var/lib/momentd/rings/yard/*.index "$tokenizer"
check "it is purged" dpkg --purge momentd
check "a purge leaves none of them" absent /etc/momentd /etc/default/momentd /var/{lib,cache}/momentd \
    /etc/systemd/system/multi-user.target.wants/momentd.service
finish
