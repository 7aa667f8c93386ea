name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

# No build may need protoc.
env:
  PROTOC: /bin/false

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      # The power-cut and full-disk tests mount file systems, which takes root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  packaging:
    strategy:
      fail-fast: false
      matrix:
        stage: [install, bundlers]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: .ci/run ${{ matrix.stage }}

  upgrade:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # It builds the last release.
          fetch-depth: 0
      - run: .ci/run upgrade

  kafka:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: .ci/run kafka

  # On real machines, what `./test.sh platforms` can only type-check or emulate.
  arm64:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo test --locked --package hublog-core --test behaviour
      - run: cargo build --locked --package hublog-cli
      - run: tests/install-check/run-job.sh tests/install-check/job.sh target/debug/hublog

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: bash .ci/deny.sh advisories
