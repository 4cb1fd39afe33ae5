# What .ci/run cannot do on one x86-64 Linux machine.
name: Platforms

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  zones:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup update --no-self-update stable
      - run: brew install jq sqlite python
      - run: bench/compare-zones zones.md
      - run: cat zones.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: zones-${{ matrix.os }}
          path: zones.md

  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04-arm, rust: stable }
          - { os: ubuntu-24.04, rust: oldest }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup update --no-self-update stable
      - run: .ci/test ${{ matrix.rust }}

  packages:
    if: startsWith(github.ref, 'refs/tags/')
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 60
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends build-essential bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/dist
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/dist
