#!/usr/bin/env bash
# Tests the archive against MinIO on loopback, in the virtual environment of python/check.sh. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
source ../../python/environment.sh
target=${CARGO_TARGET_DIR:-$root/target}

PATH=$PATH:$target/minio/bin
if ! command -v minio >/dev/null; then
    command -v micromamba >/dev/null || { echo "This stage needs minio, or micromamba to install it." >&2 && exit 1; }
    micromamba create --yes --quiet --prefix "$target/minio" --channel conda-forge minio-server
fi
install_tools
python -c 'from hublog import restore' 2>/dev/null || install_package
# Builds the command as the Rust tests do, so that it is not built twice.
(cd "$root" && cargo test --locked --workspace --test cli --no-run)

HUBLOG=$target/debug/hublog pytest --quiet -o cache_dir="$scratch/pytest-archive" "$@"
