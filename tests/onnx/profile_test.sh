#!/usr/bin/env bash
# profile_test.sh TENLO WRITE_CASES DEVICE: tenlo run --profile.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"

cases . <<'END'
case pair
input x f32[2,3] 1 -2 3 -4 5 -6
doubled = Add x x
y = Relu doubled
output y f32[2,3] 2 0 6 0 10 0
END

expect 0 run pair --profile --device "$1"
holds stdout "  f32[2, 3]  add, relu"
holds stdout "total of 1 launch;"
if [[ $1 == cuda ]]; then
    grep -Eq '^ +12 +48  kernel0' stdout || fail "the counts are not 12 operations and 48 bytes"
    holds stdout "kernel0  plain FMA  f32"
    holds stdout "no times"
else
    holds stdout "100.0%"
fi

expect 0 run pair/model.onnx --inputs pair/test_data_set_0 --profile --out results --device "$1"
[[ -s results/output_0.npy ]] || fail "--profile with --out wrote no output"
refuses 1 "input 'x' is missing" run pair/model.onnx --profile --device "$1"
