name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      # `.ci/run` installs Debian's packages. The tests kill daemons, whose children need an init to reap them.
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - run: .ci/run

  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast

  packages:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # A binary needs a glibc as new as the one it was linked with, and Raspberry Pi OS bookworm has this one.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag names the crate's version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid | sed 's/.*[#@]//')"
      - name: Install the cross compiler
        run: |
          apt-get update -q
          apt-get install -qy --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup target add aarch64-unknown-linux-gnu
      - run: packaging/build
      - name: Install and run the x86-64 package
        run: |
          apt-get install -qy ./target/dist/*_amd64.deb
          restante --version
      - uses: actions/upload-artifact@v6
        with:
          name: packages
          path: target/dist
          if-no-files-found: error

  # The files are all for Linux, so a release does not wait for the macOS job.
  release:
    needs: [linux, packages]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: packages
          path: dist
      - name: Attach the files to the tag's release
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" --clobber dist/*
