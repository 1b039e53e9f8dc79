#!/usr/bin/env bash
# Every subcommand and flag of release 1.0.
# usage: commands.sh COMMAND
set -euxo pipefail
lw=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$(dirname "$0")"/* "$work"
cd "$work"

# prints TEXT ARGUMENT...: the command succeeds, and its output holds the text.
prints() {
  "$lw" "${@:2}" >output
  grep -qF -- "$1" output
}

steps=(subjects.tir --schedule steps.json --intrinsics subjects.tir --seed 3)
sized=(subjects.tir --function sized --size n=100)
prints 'loopwright ' --version
prints 'T.parallel' show "${steps[@]}"
prints 'sch.rfactor' show "${steps[@]}" --steps
prints '"loopwright.trace"' show "${steps[@]}" --trace --json
prints '"loopwright.program"' show - --passes expand_copies,simplify --json <constructs.tir
prints 'compact_buffers' show --list-passes --target cuda:sm_90
prints 'def sized' show "${sized[@]}" --lowered --time-passes --dump dumped
prints '"peak_bytes"' memory constructs.tir --size n=2 --capacity shared=4096 --json
prints '__global__' emit "${sized[@]}" --schedule auto --target=cuda
"$lw" export "${sized[@]}" --target cpu --name fill --output exported
test -s exported/fill.h -a -s exported/fill.c
"$lw" run constructs.json --target interp --size n=2 --size pitch=4 --scalar gain=2 --link mark.c --out X=x.npy --out Y=y.npy
"$lw" run constructs.tir --target cpu --in X=x.npy --in Flags=random --scalar gain=2 --link mark.c --threads 2 --check --out Y=again.npy
cmp y.npy again.npy
prints '"median_seconds"' bench "${sized[@]}" --target cpu --json
"$lw" tune "${sized[@]}" --target cpu --budget 0.01 -o best.schedule
"$lw" run "${sized[@]}" --target cpu --schedule best.schedule --check
prints '"max": 2' bounds - <<<'{"vars": {"i": [0, null]}, "assume": ["i < 10"], "expr": "i // 4"}'
prints '"instructions"' sim copy.ptx --kernel copy --grid 1 --block 1,1 --shared 0 --arch sm_80 --max-steps 100 \
  --arg y.npy:z.npy --arg i32=5 --json
prints 'total' sim copy.ptx --kernel copy --grid 1 --block 1 --arg y.npy --arg i32=5 --counts
