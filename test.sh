#!/usr/bin/env bash
# Lints and tests every package, and installs what that needs. Name stages to run only those.
set -euo pipefail
cd "$(dirname "$0")"

# Takes COMMAND:PACKAGE pairs, and installs the Debian packages of the commands that are missing.
need() {
    local missing=() as_root=()
    for pair; do
        PATH=$PATH:/usr/sbin:/sbin command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq ${apt_options:-} "${missing[@]}"
}

tools() {
    local venv=()
    # It has no command of its own.
    "${PYTHON:-python3}" -c 'import ensurepip' 2>/dev/null || venv=(:python3-venv)
    need cc:build-essential c++:build-essential make:make pkg-config:pkg-config valgrind:valgrind mkfs.ext4:e2fsprogs \
        unshare:util-linux setpriv:util-linux mount:mount ip:iproute2 tc:iproute2 nft:nftables faketime:faketime \
        nginx:nginx redis-server:redis-server git:git openssl:openssl perl:perl node:nodejs npm:npm "${venv[@]}"
}

# What it recommends is a whole desktop.
browser() { [[ -n ${CHROMIUM:-} ]] || apt_options=--no-install-recommends need chromium:chromium; }

openssl_headers() { pkg-config --exists openssl || need :libssl-dev; }

stage_lint() (
    source .ci/unoptimised.sh
    cargo fmt --all --check
    cargo xtask layers
    # Settings in place of librdkafka's build script, so that the bridge is checked and that is not compiled.
    cargo clippy --release --locked --workspace --all-targets --features hublog-cli/kafka \
        --config "target.$(rustc --print host-tuple).rdkafka.rustc-link-lib=[]" -- -D warnings
    cargo clippy --release --locked --package hublog-core --features portable -- -D warnings
    cargo check --release --locked --package hublog --package hublog-cli --no-default-features
    cargo check --release --locked --package hublog-cli --no-default-features --features cluster
    bash .ci/deny.sh
)

stage_rust() {
    cargo test --locked --workspace --no-fail-fast
    diff <("${CARGO_TARGET_DIR:-target}/debug/examples/quickstart") <(grep '"quakes/ak"' data/earthquakes.jsonl | sed -n 2,4p)
}

# No unit test reaches the back end, and they would take a build of the engine to themselves.
stage_portable() {
    cargo test --locked --package hublog-core --features portable --no-fail-fast --test behaviour --test faults --test model
}

stage_benches() (
    source .ci/unoptimised.sh
    cd benches
    cargo fmt --check
    cargo clippy --release --locked --all-targets -- -D warnings
    cargo test --release --locked --lib
)

stage_python() { bash python/check.sh; }
stage_websub() { bash hubs/websub/check.sh; }
stage_node() { bash node/check.sh; }
stage_mercure() { browser && bash hubs/mercure/check.sh; }
stage_server() { browser && bash tests/server/check.sh; }
stage_archive() { bash tests/archive/check.sh; }
stage_c() { bash ffi/check.sh; }
stage_mixed() { bash tests/mixed-languages.sh; }
stage_install() { bash tests/install-check.sh; }
stage_upgrade() { bash tests/upgrade.sh; }
stage_bundlers() { bash tests/bundlers/check.sh; }

stage_kafka() {
    cargo test --locked --package hublog-cli --features kafka --test cli kafka::
    cargo run --locked --package hublog-cli --features kafka --example kafka_bench -- --quick --dir "${TMPDIR:-/tmp}"
}

stage_platforms() {
    need aarch64-linux-gnu-gcc:{gcc-aarch64-linux-gnu,libc6-dev-arm64-cross} qemu-aarch64:qemu-user
    bash .ci/platforms.sh
}

building=(lint benches)
testing=(rust portable python websub node mercure server archive c mixed)
# They build the product several times over, or install large tools.
only_by_name=(install platforms upgrade bundlers kafka)

run_stages() {
    for stage; do
        local started=$SECONDS
        echo "=== $stage"
        "stage_$stage"
        echo "=== $stage passed in $((SECONDS - started)) s"
    done
}

# The stages that mostly compile get the processor time that the others leave, which mostly wait.
run_all() {
    output=$(mktemp)
    # Job control gives them a process group, by which a failure here ends them.
    set -m
    nice -n 10 bash test.sh "${building[@]}" </dev/null &>"$output" &
    builder=$!
    set +m
    trap 'kill -- "-$builder" 2>/dev/null || true; rm -f "$output"' EXIT
    echo "=== ${building[*]} run meanwhile, and report at the end"
    run_stages "${testing[@]}"
    local status=0
    wait "$builder" || status=$?
    cat "$output"
    ((status == 0)) || exit "$status"
    echo "=== all passed in $SECONDS s"
}

for stage; do
    if [[ " ${building[*]} ${testing[*]} ${only_by_name[*]} " != *" $stage "* ]]; then
        echo "There is no stage named '$stage'. The stages are: ${building[*]} ${testing[*]} ${only_by_name[*]}" >&2
        exit 2
    fi
done

# No build may need protoc.
export PROTOC=/bin/false

tools
openssl_headers
if (($#)); then run_stages "$@"; else run_all; fi
