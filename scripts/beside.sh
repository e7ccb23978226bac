#!/usr/bin/env bash
# Runs two shell commands at once, the second at a lower priority, and fails if either does. The second's output
# follows the first's. Usage: beside.sh FIRST SECOND
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
nice -n 9 bash -c "${2:?name two commands}" >"$log" 2>&1 &
second=$! status=0
bash -c "$1" || status=$?
wait $second || status=$?
cat "$log"
exit $status
