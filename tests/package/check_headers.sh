#!/usr/bin/env bash
# Checks that each installed header compiles alone and without warnings, includes nothing but the
# standard library and installed headers, and is part of loopwright.h.
# usage: check_headers.sh BUILD_FOLDER COMPILER
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cmake --install "$1" --prefix "$work" >/dev/null
cd "$work/include"

if grep -rE '^#include <.*[./].*>' .; then
  echo "an installed header exposes a dependency" >&2
  exit 1
fi
diff <(cd loopwright && printf '%s\n' */*.h | sort) <(grep -o '[a-z]*/.*\.h' loopwright/loopwright.h | sort)
for header in loopwright/*.h loopwright/*/*.h; do
  echo "#include <$header>" |
    "$2" -std=c++20 -I. -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror -fsyntax-only -x c++ -
done
