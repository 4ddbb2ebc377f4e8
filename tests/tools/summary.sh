#!/usr/bin/env bash
# summary.sh LOG...: adds up the verdicts of run-test.sh. Fails if a test failed or none ran.
set -eu

passed=0 failed=0 skipped=0
for log; do
    read -r log_passed _ log_failed _ log_skipped _ < <(tail -n 1 "$log")
    ((log_failed == 0)) || echo "failed: $log"
    passed=$((passed + log_passed)) failed=$((failed + log_failed)) skipped=$((skipped + log_skipped))
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0 && passed + skipped > 0))
