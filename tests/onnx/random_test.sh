#!/usr/bin/env bash
# random_test.sh TENLO WRITE_CASES: the CPU draws the interpreter's bits, on any number of threads.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"

cases . <<'END'
case noise
input x f32[n=300,301] ~1
y = RandomUniformLike x
output y f32
END
run=(run noise --inputs noise/test_data_set_0)
expect 0 "${run[@]}" --out interpreted --device ref
for threads in 1 3; do
    expect 0 "${run[@]}" --out compiled --threads "$threads"
    cmp interpreted/output_0.npy compiled/output_0.npy || fail "$threads threads draw other numbers"
done
