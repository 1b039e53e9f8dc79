#!/usr/bin/env bash
# Installs a build, moves the result, and builds and runs another project against it.
# usage: use_installed.sh BUILD_FOLDER COMPILER FLAGS
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cmake --install "$1" --prefix "$work/installed" >/dev/null
mv "$work/installed" "$work/moved"
"$work/moved/bin/loopwright" --version

cp -r "$(dirname "$0")/consumer" "$work/consumer"
cmake -S "$work/consumer" -B "$work/build" -DCMAKE_PREFIX_PATH="$work/moved" \
  -DCMAKE_CXX_COMPILER="$2" -DCMAKE_CXX_FLAGS="$3" >/dev/null
cmake --build "$work/build"
"$work/build/consumer"
