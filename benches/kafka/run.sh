#!/bin/bash
# The rows of `hublog bridge`. They are measured by an example of the command's crate, so that only this script
# compiles librdkafka.
set -euo pipefail
cd "$(dirname "$0")/../.."

exec cargo run --release --locked --package hublog-cli --features kafka --example kafka_bench --target-dir target -- "$@"
