#!/usr/bin/env bash
# Stands before rustc, and gives hublog's own crates AddressSanitizer and libFuzzer's counters. The others stay as the
# tests have built them: that spares minutes of building, and libFuzzer looks at every counter after each input.
if [[ ${CARGO_PKG_NAME:-} != hublog* || ${CARGO_CRATE_NAME:-} == build_script_* ]]; then
    exec "$@"
fi
coverage=(level=3 inline-8bit-counters pc-table)
# Comparisons lead to the words of a text. Edits of files bring their own numbers, and tracing slows them down.
[[ $CARGO_PKG_NAME == hublog-core || $CARGO_PKG_NAME == hublog-fuzz ]] || coverage+=(trace-compares)
RUSTC_BOOTSTRAP=1 exec "$@" -Zsanitizer=address -Cpasses=sancov-module "${coverage[@]/#/-Cllvm-args=-sanitizer-coverage-}"
