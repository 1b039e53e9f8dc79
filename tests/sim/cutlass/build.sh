#!/usr/bin/env bash
# build.sh CUTLASS FOLDER: makes NAME.so and NAME.ptx in FOLDER, from the CUTLASS source tree.
set -euo pipefail
cutlass=$1 out=$2 here=$(dirname "${BASH_SOURCE[0]}")
nvcc=$(command -v nvcc || echo /usr/local/cuda/bin/nvcc)
wraps=$(grep -oP '__wrap_\K\w+' "$here/runtime.cuh" | sed 's/^/--wrap=/' | paste -sd ,)

# compile NAME SOURCE [FLAG...]
compile() {
  local name=$1 source=$2
  shift 2
  [[ -f $out/$name.ptx && -z $(find "$here" "$cutlass/include" -newer "$out/$name.ptx") ]] && return
  mkdir -p "$out/$name"
  "$nvcc" -std=c++17 -gencode=arch=compute_90a,code=compute_90a -lineinfo -DNDEBUG -w \
    --expt-relaxed-constexpr -I"$cutlass/include" -I"$cutlass/tools/util/include" \
    -I"$cutlass/examples/cute/tutorial/hopper" -shared -Xcompiler=-fPIC -Xlinker="$wraps" \
    --keep --keep-dir="$out/$name" "$@" "$here/$source.cu" -o "$out/$name.so"
  mv "$out/$name/$source.ptx" "$out/$name.ptx"
  rm -r "${out:?}/$name"
}

compile wgmma_sm90 tutorial -DTUTORIAL='"wgmma_sm90.cu"'
compile wgmma_tma_sm90 tutorial -DTUTORIAL='"wgmma_tma_sm90.cu"'
compile collective collective
