#!/usr/bin/env bash
# Kills and pauses Rust, Python, Node and C writers and followers of one log. HUBLOG_FAULTS says how often, and
# HUBLOG_SEED in which order. HUBLOG_LANGUAGES can leave some out, as in `python,c`; Rust always takes part.
# It builds only what the other stages have not built from the present sources.
set -euo pipefail
cd "$(dirname "$0")/.."
source python/environment.sh
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
prefix=$target/ffi-check/prefix
rust_worker=$target/debug/examples/chaos_worker
languages=${HUBLOG_LANGUAGES:-python,node,c}

# is_stale BUILT SOURCE...
is_stale() {
    [[ ! -e $1 || -n $(find {core,cluster,bindings}/src "${@:2}" -type f ! -name '*.pyc' -newer "$1" -print -quit) ]]
}

if is_stale "$rust_worker" bindings/examples/chaos_worker.rs core/tests/faults/rig/load/tenant.rs; then
    cargo build --locked --workspace --example chaos_worker
fi
if is_stale "$scratch/venv/bin/hublog" python/{src,hublog}; then
    install_tools
    install_package
fi
if [[ ,$languages, == *,node,* ]] && is_stale node/binaries node/src; then
    node node/build.mjs --profile dev
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
if [[ ,$languages, == *,c,* ]]; then
    if is_stale "$prefix/lib/libhublog.so" ffi/src; then
        make -s -C ffi PROFILE=dev CARGO_TARGET_DIR="$target" PREFIX="$prefix" install
    fi
    read -ra library <<<"$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs hublog) -Wl,-rpath,$prefix/lib"
    cc -std=c99 -pedantic -Wall -Wextra -Werror tests/process-chaos/worker.c "${library[@]}" -o "$work/worker"
fi
python tests/process-chaos/judge.py "$work" "${HUBLOG_FAULTS:-60}" "${HUBLOG_SEED:-1}" "$languages" \
    "$rust_worker" "$work/worker"
