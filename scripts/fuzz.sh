#!/usr/bin/env bash
# Fuzzes parsers with libFuzzer: fuzz.sh SECONDS [TARGET…]. An input that fails is saved under tests/data/fuzz,
# where the unit tests replay it.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?say for how many seconds to fuzz each target}
shift
[ $# -gt 0 ] || set -- request phrase ring manifest chunks

library=$(find /usr/lib/llvm-* -name "libclang_rt.fuzzer_no_main-$(uname -m).a" -print -quit 2>/dev/null || true)
[ -n "$library" ] || { echo "libFuzzer is missing: install libclang-rt-dev" >&2; exit 2; }
coverage=(-Cpasses=sancov-module)
for option in level=4 inline-8bit-counters pc-table trace-compares; do
    coverage+=("-Cllvm-args=-sanitizer-coverage-$option")
done
binary=$(cargo rustc --locked --package momentd --lib --profile bench --features fuzz --message-format json-render-diagnostics -- \
    -Copt-level=1 "${coverage[@]}" -Clink-arg="$library" -Clink-arg=-lstdc++ -Clink-arg=-lc |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')

failed=0
for target; do
    kept=tests/data/fuzz/$target corpus=${CARGO_TARGET_DIR:-target}/fuzz/$target
    mkdir -p "$corpus"
    FUZZ=$(printf '%s\n' "$target" "$corpus" "$kept" "-artifact_prefix=$kept/" "-max_total_time=$seconds" \
        -timeout=10 -verbosity=0 -print_final_stats=1 -print_funcs=0) "$binary" --exact fuzz::search --nocapture 2>&1 |
        sed '/# Uses: /d' || failed=1
done
exit $failed
