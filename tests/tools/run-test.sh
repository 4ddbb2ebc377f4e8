#!/usr/bin/env bash
# run-test.sh LOG COMMAND...: runs one test program, and shows its output if it fails.
# The last line of LOG is the verdict for summary.sh: "N passed, N failed, N skipped".
set -u

log=$1
shift
name=${log#build/}
name=${name%.log}
mkdir -p "$(dirname "$log")"

# The sanitizers of gcc 12 cannot start where the kernel randomizes more than 28 bits of an address.
if [[ $name != release/* ]] && setarch -R true 2>/dev/null; then
    set -- setarch -R "$@"
fi

export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}
# ThreadSanitizer would otherwise keep each router waiting for a second as it exits.
export TSAN_OPTIONS=${TSAN_OPTIONS:-atexit_sleep_ms=50}
# Node would parse all of these certificates at each start, and the tests reach only their own servers.
unset NODE_EXTRA_CA_CERTS
timeout --foreground --verbose --kill-after 10 "${TEST_SECONDS:-600}" "$@" </dev/null >"$log" 2>&1
status=$?

# Reads the counts of CMocka, of Node's test runner and of replay.c.
read -r passed failed skipped < <(awk '
    /^\[       OK \]/            { passed++ }
    /^\[  FAILED  \] [0-9]+ test/ { failed += $4 }
    /^\[  SKIPPED \] [0-9]+ test/ { skipped += $4 }
    /^(#|ℹ) pass [0-9]+$/        { passed += $3 }
    /^(#|ℹ) (fail|cancelled) [0-9]+$/ { failed += $3 }
    /^(#|ℹ) skipped [0-9]+$/     { skipped += $3 }
    /^replayed [0-9]+ seeds$/    { passed += $2 }
    END { print passed + 0, failed + 0, skipped + 0 }' "$log")

if ((failed == 0 && (status != 0 || passed + skipped == 0))); then
    echo "exit status $status after $passed tests" >>"$log"
    failed=1
fi
if ((failed)); then
    printf '  FAIL  %s\n%s\n' "$name" "$(cat "$log")"
else
    echo "  ok    $name ($passed in $SECONDS s)"
    sed -n 's/.*# SKIP \(.\)/        skipped: \1/p' "$log" | sort -u
fi
printf '\n%s passed, %s failed, %s skipped\n' "$passed" "$failed" "$skipped" >>"$log"
