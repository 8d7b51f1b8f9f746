# A tag such as v0.1.0 builds the binaries, the wheels, the chart and the image, and publishes them on GitHub.
# The repository's variable IMAGE names the image, as REGISTRY/OWNER/shardiff. GitHub's own registry needs no more; for
# another, set the secrets REGISTRY_USER and REGISTRY_PASSWORD.
# The wheels also go to PyPI if the repository's variable PUBLISH_TO_PYPI is "true" and PyPI trusts this workflow.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.IMAGE }}

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: The tag is the version, and the image has a name
        run: |
          : "${IMAGE:?set the variable IMAGE in the settings of the repository}"
          grep -x "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -x "appVersion: ${GITHUB_REF_NAME#v}" deploy/helm/shardiff/Chart.yaml

  build:
    needs: version
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: macos-15-intel, target: x86_64-apple-darwin}
          - {runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          rust-toolchain: "1.95"
          manylinux: "2_28"
          args: --release --strip --out wheels
      - name: The wheel installs and works
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install wheels/*.whl
          "$RUNNER_TEMP/venv/bin/python" -c '
          import shardiff
          shardiff.assert_same("examples/before.csv", "examples/before.csv")
          assert not shardiff.diff("examples/before.csv", "examples/after.csv").ok'
      - name: Pack the wheel's binary
        run: |
          mkdir dist pack
          cp wheels/*.whl dist
          cp "$RUNNER_TEMP/venv/bin/shardiff" LICENSE README.md pack
          tar -czf "dist/shardiff-$TARGET.tar.gz" -C pack shardiff LICENSE README.md
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - uses: docker/setup-qemu-action@v3
      - name: Push the image
        env:
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          image=$IMAGE:${GITHUB_REF_NAME#v}
          for pair in x86_64:amd64 aarch64:arm64; do
            arch=${pair#*:}
            mkdir "$arch"
            tar -xzf "dist/shardiff-${pair%:*}-unknown-linux-gnu.tar.gz" -C "$arch"
            docker build --platform "linux/$arch" -f deploy/Containerfile --build-arg BINARY=prebuilt -t "$image-$arch" "$arch"
            docker run --rm --platform "linux/$arch" "$image-$arch" --version
            docker push "$image-$arch"
          done
          docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
      - name: Pack the chart, with that image as its default
        run: |
          sed -i "s|^  repository: shardiff$|  repository: $IMAGE|" deploy/helm/shardiff/values.yaml
          helm package deploy/helm/shardiff --destination dist
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum shardiff-* >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*

  pypi:
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: rm dist/*.tar.gz
      - uses: pypa/gh-action-pypi-publish@release/v1
