#!/usr/bin/env bash
# Runs the GPU tests and benchmarks of the folder that `./dev gpu-kit` made, on any machine.
# The arguments go to the tests.
set -euo pipefail
cd "$(dirname "$0")"
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export PATH=$PATH:$PWD

status=0
./gpu_test --gtest_brief=1 "$@" || status=$?
./gpu_bench || status=$?
exit "$status"
