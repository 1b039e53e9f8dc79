#!/usr/bin/env bash
# Has pip install the committed package from a wheel, a checkout and a git URL, each in a new
# environment outside the checkout, and runs the README's sample and the command there.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# The three builds share their objects, as they differ only in folders below this one.
export TMPDIR=$work CCACHE_BASEDIR=$work SKBUILD_BUILD_DIR=build/wheel
export CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
unset PYTHONPATH
git clone --quiet "$root" source
sed -n '/^```python/,/^```$/{/^```/!p}' source/README.md >sample.py
cp source/examples/programs/blur.tir .

# install NAME REQUIREMENT
install() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "$2"
}

install checkout ./source
checkout/bin/pip wheel --quiet --no-deps ./source --wheel-dir dist
install git "git+file://$work/source"
rm -rf source
install wheel dist/*.whl

for name in checkout git wheel; do
  "$name/bin/python" sample.py
  "$name/bin/loopwright" run blur.tir --target cpu --schedule auto --check | grep 'check passed'
  package=$(echo "$work/$name"/lib/*/site-packages/loopwright)
  ls "$package"/{py.typed,_core.pyi,_primitives.pyi} >/dev/null
  if ldd "$package"/_core.*.so "$package/bin/loopwright" | grep '=>' |
    grep -vE "=> $package/|lib(c|m|stdc\+\+|gcc_s|dl|rt|pthread)\.so"; then
    echo "$name: the package needs those libraries of the system" >&2
    exit 1
  fi
done
