# Builds and tries the packages of each platform. It publishes nothing: they are the run's artifacts.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  packages:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A binary runs on no glibc that is older than the one it was built with.
          - { name: linux-x86_64, runner: ubuntu-24.04, container: "almalinux:8" }
          - { name: linux-aarch64, runner: ubuntu-24.04-arm, container: "almalinux:8" }
          - { name: macos-x86_64, runner: macos-15-intel, container: "" }
          - { name: macos-arm64, runner: macos-15, container: "" }
    runs-on: ${{ matrix.runner }}
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - uses: actions/setup-python@v5
        with: { python-version: "3.11" }
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95

      - name: Build the binary against an old glibc
        if: matrix.container != ''
        env:
          IMAGE: ${{ matrix.container }}
        run: |
          docker run --rm --volume "$PWD:/source" --volume "$(rustc --print sysroot):/rust" \
            --workdir /source "$IMAGE" sh -c \
            'dnf install -y gcc-toolset-14-gcc && . /opt/rh/gcc-toolset-14/enable && PATH=/rust/bin:$PATH cargo build --release --locked'
          echo "STEPWELL_BINARY=$PWD/target/release/stepwell" >>"$GITHUB_ENV"

      - run: packaging/build dist
      - run: tests/install dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: dist/*
