#!/usr/bin/env bash
# count-arm.sh [PROGRAM]: instructions for each value on ARM, for each case of executor_bench.c.
# qemu lists each block of code once, and then names it whenever it runs. A case lies between two readings of the CPU clock.
set -euo pipefail

cases=$(mktemp)
trap 'rm -f "$cases"' EXIT
qemu-aarch64 -L build/tools/arm64 -d in_asm,exec,nochain,strace "${1:-build/arm/tests/bench/executor_bench}" --once 2>&1 >"$cases" |
    awk -v cases="$cases" '
        /^Trace/ { if (size) sizes[$3] = size; size = 0; total += sizes[$3]; next }
        /^0x/    { size++ }
        /clock_gettime\(CLOCK_THREAD_CPUTIME_ID/ { if (++readings % 2 == 0) totals[readings / 2] = total; total = 0 }
        END { while ((getline <cases) > 0) printf "%-18s %6.0f instructions for each value\n", $1, totals[++count] / $2 }'
