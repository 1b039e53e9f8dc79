name: CI
on: [push, pull_request]
jobs:
  ci:
    runs-on: ubuntu-latest
    # The linters' output depends on their version, so CI stays on the Debian that they come from.
    container: debian:12
    timeout-minutes: 60
    steps:
      - name: Install git, Python and the CUDA Toolkit
        run: |
          sed -i 's/^Components: main$/Components: main contrib non-free/' /etc/apt/sources.list.d/debian.sources
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git python3-venv nvidia-cuda-toolkit
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ccache
            ~/.cache/loopwright-lint
          key: build-${{ github.sha }}
          restore-keys: build-
      - run: git config --global --add safe.directory "$PWD" && bash .ci/run
