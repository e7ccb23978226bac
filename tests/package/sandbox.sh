#!/usr/bin/env bash
# Runs inside momentd.service's sandbox, before the daemon, on the stand-ins that lifecycle.sh makes.
set -euo pipefail

head -c 1 /dev/video9 >/dev/null
/usr/bin/python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("/tmp/argus_socket")'
/usr/bin/python3 -c 'import mmap; mmap.mmap(-1, 4096, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)'
/usr/bin/python3 -c 'import ctypes; assert ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) >= 0'
touch /srv/allowed-disk/written
if touch /srv/other-disk/written 2>/dev/null; then
    echo "The service can write outside its folders." >&2
    exit 1
fi
