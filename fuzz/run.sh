#!/usr/bin/env bash
# Fuzzes each target, or those in HUBLOG_FUZZ_TARGET, until it has had HUBLOG_FUZZ_INPUTS or HUBLOG_FUZZ_SECONDS, of
# which 0 is no limit. HUBLOG_LANES run at a time. Arguments go to libFuzzer.
# An input that fails is left in fuzz/regressions, where `cargo test` finds it too.
set -euo pipefail
cd "$(dirname "$0")/.."
target_dir=${CARGO_TARGET_DIR:-$PWD/target}
work=$target_dir/fuzz

# The targets of one file each share a program, whose name stands for all of them.
known=$(basename -s .rs fuzz/entries/*.rs | grep -vx file; grep -oP '^    "\Kfile-\w+' fuzz/src/targets/file.rs)
targets=()
for wanted in ${HUBLOG_FUZZ_TARGET:-$known}; do
    mapfile -t -O "${#targets[@]}" targets < <(grep -x -e "$wanted" -e "$wanted-.*" <<<"$known")
    if [[ ${targets[*]: -1} != "$wanted"* ]]; then
        echo "There is no target named '$wanted'. The targets are: $(xargs <<<"$known")" >&2
        exit 2
    fi
done

# The development profile keeps assertions and overflow checks. What each input goes through is optimised.
build=(--workspace --features hublog-fuzz/libfuzzer --config profile.dev.package.hublog-fuzz.opt-level=1)
for package in libfuzzer-sys crc-fast memchr xxhash-rust zstd-sys; do
    build+=(--config "profile.dev.package.$package.opt-level=1")
done
programs=("${targets[@]%%-*}")
RUSTC_WORKSPACE_WRAPPER=$PWD/fuzz/instrument.sh cargo build --locked "${build[@]}" "${programs[@]/#/--bin=}"

HUBLOG_FUZZ_SCRATCH=$(mktemp -d /dev/shm/hublog-fuzz.XXXXXX 2>/dev/null || mktemp -d)
export HUBLOG_FUZZ_SCRATCH
trap 'rm -rf "$HUBLOG_FUZZ_SCRATCH"' EXIT
# The specimens live as long as the process. A stack for each allocation would be slow.
export ASAN_OPTIONS=${ASAN_OPTIONS:-detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16}
inputs=${HUBLOG_FUZZ_INPUTS:-0}

fuzz() {
    local target=$1 corpus=$work/corpus/$1 output=$work/$1.log verdict=passed TIMEFORMAT='seconds %0R %U %S'
    mkdir -p "$corpus" "fuzz/regressions/$target"
    { time HUBLOG_FUZZ_TARGET=$target HUBLOG_FUZZ_CORPUS=$corpus "$target_dir/debug/${target%%-*}" \
        -runs=$((inputs ? inputs : -1)) -max_total_time="${HUBLOG_FUZZ_SECONDS:-300}" -len_control=10 -timeout=60 \
        -report_slow_units=60 -rss_limit_mb=2048 -artifact_prefix="fuzz/regressions/$target/" -print_funcs=0 \
        -print_final_stats=1 "${@:2}" "$corpus" "fuzz/regressions/$target"; } &>"$output" || verdict="FAILED: $output"
    awk -v target="$target" -v verdict="$verdict" '
        $3 == "cov:" { edges = $4; kept = $8 + 0 }
        $1 == "stat::number_of_executed_units:" { inputs = $2 }
        $1 == "seconds" { wall = $2; busy = $3 + $4 }
        END { printf "%-16s %9d %7d %7.1f %9d %7d %7d  %s\n", target, inputs, wall, busy, inputs / busy, edges, kept, verdict }
    ' "$output"
    [[ $verdict == passed ]]
}

printf '%-16s %9s %7s %7s %9s %7s %7s\n' target inputs 'wall s' 'busy s' 'a busy s' edges corpus
export -f fuzz
export work target_dir inputs
printf '%s\n' "${targets[@]}" | xargs -P "${HUBLOG_LANES:-1}" -I TARGET bash -c 'fuzz "$@"' fuzz TARGET "$@"
