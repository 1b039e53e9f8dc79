#!/usr/bin/env bash
# Builds and runs another project against a package of a build, away from the checkout.
# usage: use_package.sh TGZ|DEB BUILD_FOLDER COMPILER [FLAGS]
set -euo pipefail
kind=$1 build=$2 compiler=$3 flags=${4:-}

[[ $kind != DEB ]] || command -v dpkg-deb >/dev/null || exit 77
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cpack --config "$build/CPackConfig.cmake" -G "$kind" -B "$work/packed" >/dev/null
mkdir "$work/unpacked"
if [[ $kind == DEB ]]; then
  dpkg-deb --extract "$work"/packed/*.deb "$work/unpacked"
else
  tar -xf "$work"/packed/*.tar.gz -C "$work/unpacked"
fi
prefix="$work/moved prefix"
mv "$work"/unpacked/* "$prefix"
rm -r "$work/packed"
"$prefix/bin/loopwright" --version

here=$(cd "$(dirname "$0")" && pwd)
if grep -rF -e "${here%/tests/package}" -e "$build" "$prefix"/lib*/ --include='*.cmake'; then
  echo "the package refers to the checkout" >&2
  exit 1
fi

cp -r "$here/consumer" "$work/consumer"
cmake -S "$work/consumer" -B "$work/build" -DCMAKE_PREFIX_PATH="$prefix" \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_FLAGS="$flags" >/dev/null
cmake --build "$work/build"
"$work/build/consumer"
