#!/usr/bin/env bash
# Runs the folder that `./dev gpu-kit` made, and leaves what it finds in results/ beside it.
#
#   run              on this machine's GPU, in under ten minutes
#   run --rehearse   on the stand-in for a GPU, with no limit and no times
#
# Each step is a process with a time limit, so a kernel that faults or hangs costs only its own step.
set -uo pipefail
cd "$(dirname "$0")"
export LD_LIBRARY_PATH=$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# Seconds from the start by which the checks end, and then the benchmarks.
checks_end=300 end=580 longest_benchmark=40
if [[ $* == --rehearse ]]; then
  LD_LIBRARY_PATH=$PWD/stand_in:$LD_LIBRARY_PATH
  export LOOPWRIGHT_STAND_IN=${LOOPWRIGHT_STAND_IN:-90 132 13000}
  checks_end=86400 end=86400 longest_benchmark=86400
elif (($#)); then
  echo "usage: run [--rehearse]" >&2
  exit 2
fi

rm -rf results
mkdir -p results/logs results/recorded
./gpu_times device >results/summary.txt || exit
workloads=()
mapfile -t workloads < <(./gpu_times list)
nvidia-smi >results/logs/nvidia-smi.txt 2>&1
cat results/summary.txt

# step NAME END COMMAND...: runs the command until END at most, and notes its last line.
step() {
  local name=$1 left=$(($2 - SECONDS)) log=results/logs/${1//[^A-Za-z0-9]/_}.txt outcome=ok
  shift 2
  if ((left > 0)); then
    timeout --kill-after=3 "$left" "$@" >"$log" 2>&1
    case $? in
      0) ;;
      124 | 137) outcome=TIMEOUT ;;
      *) outcome=FAILED ;;
    esac
  else
    outcome=TIMEOUT
    echo "no time was left to start it" >"$log"
  fi
  printf '%-8s%-44s%s\n' "$outcome" "$name" "$(grep -v '^$\|SKIPPED' "$log" | tail -n 1)" |
    tee -a results/summary.txt
}

# Each process has a context on the GPU, which takes some hundred megabytes.
workers=$(($(nproc) < 12 ? $(nproc) : 12))
check() {
  while (($(jobs -rp | wc -l) >= workers)); do wait -n; done
  step "$1" "$checks_end" "${@:2}" &
}

for family in $(./gpu_probes); do
  check "instructions: $family" ./gpu_probes "$family" "results/recorded/$family.jsonl"
done
for ((shard = 0; shard < workers; ++shard)); do
  check "tests: part $((shard + 1))" env GTEST_TOTAL_SHARDS=$workers GTEST_SHARD_INDEX=$shard \
    ./gpu_test --gtest_brief=1 --gtest_filter='*/cuda'
done
check "tests: exported CUDA" ./export_test --gtest_brief=1 --gtest_filter='*/cuda'
for name in "${workloads[@]}"; do check "beside: $name" ./gpu_times beside "$name"; done
wait

# These have the GPU to themselves.
for name in "${workloads[@]}"; do
  limit=$((SECONDS + longest_benchmark))
  step "time: $name" $((limit < end ? limit : end)) ./gpu_times time "$name"
done

failures=$(grep -c '^\(FAILED\|TIMEOUT\)' results/summary.txt)
echo "$failures steps failed, in $SECONDS seconds. The logs are in $PWD/results." | tee -a results/summary.txt
((failures == 0))
