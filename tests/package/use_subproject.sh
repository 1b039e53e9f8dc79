#!/usr/bin/env bash
# Has another project fetch this source from a local git repository, which is then deleted, and
# builds and runs that project. With --configure-only it stops after the project's own checks.
# usage: use_subproject.sh COMPILER [--configure-only]
set -euo pipefail

command -v git >/dev/null || exit 77
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

here=$(cd "$(dirname "$0")" && pwd)
mkdir "$work/repository"
tar -C "$here/../.." --exclude=./.git --exclude=./build --exclude-tag-all=CMakeCache.txt -c . |
  tar -C "$work/repository" -x
(
  cd "$work/repository"
  git init -q -b main
  git add -A
  git -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false commit -qm Source
)

cp -r "$here/consumer" "$work/consumer"
cmake -S "$work/consumer" -B "$work/the build" -DREPOSITORY="file://$work/repository" \
  -DCMAKE_CXX_COMPILER="$1" >/dev/null
rm -rf "$work/repository"
[[ ${2:-} != --configure-only ]] || exit 0
cmake --build "$work/the build" --parallel "$(nproc)" >/dev/null
"$work/the build/consumer"
LOOPWRIGHT_NVRTC=missing "$work/the build/consumer"
