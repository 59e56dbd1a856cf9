name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  build:
    strategy:
      matrix:
        # Linked statically against musl, the Linux programs need nothing of the distribution.
        include:
          - { runner: ubuntu-latest, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
      PROGRAM: target/${{ matrix.target }}/release/atlas-tools
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Check that the tag is the crate's version
        run: test "$GITHUB_REF_NAME" = "v$(packaging/version)"
      - run: rustup update stable && rustup target add "$TARGET"
      - name: Install musl's C compiler
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >> "$GITHUB_ENV"
      - name: Build the program and its wheel
        working-directory: packaging/wheel
        run: |
          options=(--release --target "$TARGET" --out "$GITHUB_WORKSPACE/dist")
          if [ "$RUNNER_OS" = Linux ]; then
            options+=(--compatibility manylinux2014 musllinux_1_2)
          fi
          pipx run maturin==1.16.0 build "${options[@]}"
      - run: packaging/archive "$PROGRAM" "$TARGET" dist
      - name: Run the README's first command
        if: matrix.target != 'x86_64-apple-darwin'
        run: packaging/smoke "$PROGRAM"
      - name: Run it on a distribution with glibc 2.17
        if: runner.os == 'Linux'
        run: docker run --rm -v "$PWD:/src:ro" -w /src centos:7 packaging/smoke "$PROGRAM"
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/*
          if-no-files-found: error
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz *.whl > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes ./*.tar.gz ./*.whl SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
  install:
    needs: publish
    strategy:
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm, macos-latest]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./packaging/action
      - run: packaging/smoke "$(command -v atlas-tools)"
