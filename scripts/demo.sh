#!/usr/bin/env bash
# Starts the daemon on a video, and asks it questions over MQTT. Usage: demo.sh MOMENTD VIDEO QUERY...
set -euo pipefail

momentd=$1 video=$2
shift 2
scratch=$(mktemp -d)
trap 'kill "${daemon:-}" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT

touch "$scratch/momentd.toml"
export MOMENTD_CONFIG=$scratch/momentd.toml MOMENTD_DEVICE=demo MOMENTD_DATA_DIR=$scratch/data MOMENTD_LOG=momentd=info
export MOMENTD_MQTT_LISTEN=127.0.0.1:$((20000 + RANDOM % 10000))
MOMENTD_CAMERAS__VIDEO__SOURCE=$(realpath -m -- "$video")
export MOMENTD_CAMERAS__VIDEO__SOURCE

echo "Starting momentd on $video, with its own MQTT broker at $MOMENTD_MQTT_LISTEN, and indexing..."
"$momentd" serve 2>"$scratch/log" &
daemon=$!
until grep -qs 'finished camera=' "$scratch/log" && grep -q 'connected to the broker' "$scratch/log"; do
    if ! kill -0 "$daemon" 2>/dev/null || grep -qs 'WARN.* camera=' "$scratch/log"; then
        cat "$scratch/log" >&2
        exit 2
    fi
    sleep 0.5
done

for query in "$@"; do
    printf '\n$ momentd ask "%s"\n' "$query"
    # Exit code 1 is "no match", which is an answer too.
    "$momentd" ask -- "$query" || [ $? = 1 ]
done
