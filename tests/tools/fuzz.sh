#!/usr/bin/env bash
# fuzz.sh SECONDS FUZZER...: runs each libFuzzer binary in turn. Its corpus and findings stay under build/fuzz/.
set -u

seconds=$1
shift
(($#)) || { echo "no fuzz target matches" >&2; exit 1; }

launcher=()
setarch -R true 2>/dev/null && launcher=(setarch -R)

status=0
for fuzzer; do
    name=$(basename "$fuzzer" _fuzz)
    corpus=build/fuzz/corpus/$name findings=build/fuzz/findings log=build/fuzz/$name.log
    mkdir -p "$corpus" "$findings"
    options=(-max_total_time="$seconds" -timeout=20 -artifact_prefix="$findings/$name-")
    [[ -f tests/fuzz/$name.dict ]] && options+=(-dict="tests/fuzz/$name.dict")

    echo "fuzzing $name for $seconds s; the log is $log"
    if UBSAN_OPTIONS=print_stacktrace=1 "${launcher[@]}" "$fuzzer" "${options[@]}" "$corpus" "tests/fuzz/seeds/$name" >"$log" 2>&1; then
        grep -a DONE "$log"
    else
        grep -av '^#[0-9]' "$log" | tail -n 100
        echo "$name failed. Once it is fixed, keep the input in tests/fuzz/seeds/$name/."
        status=1
    fi
done
exit "$status"
