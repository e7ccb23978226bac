# shellcheck shell=bash
# What the package tests share. A failed check ends the test.
passed=0

# Usage: check DESCRIPTION COMMAND...
check() {
    local description=$1 output
    shift
    if output=$("$@" 2>&1); then
        echo "ok [${SECONDS}s] $description"
        passed=$((passed + 1))
    else
        printf 'FAILED: %s\n%s\n%s\n' "$description" "$*" "$(tail -n 40 <<<"$output")"
        echo "$passed passed, 1 failed"
        exit 1
    fi
}

finish() { echo "$passed passed, 0 failed"; }

# Usage: says PATTERN COMMAND... The command must succeed too.
says() {
    local pattern=$1 output status=0
    shift
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [ $status = 0 ] && grep -qE -- "$pattern" <<<"$output"
}

# Usage: refuses PATTERN COMMAND...
refuses() {
    local pattern=$1 output status=0
    shift
    output=$("$@" 2>&1) || status=$?
    echo "$output"
    [ $status != 0 ] && grep -qE -- "$pattern" <<<"$output"
}

# Usage: eventually COMMAND... The limit allows for a machine that is busy with other tests.
eventually() {
    local deadline=$((SECONDS + 240))
    until "$@" >/dev/null 2>&1; do
        [ $SECONDS -lt $deadline ] || { "$@"; return; }
        sleep 0.5
    done
}
