#!/usr/bin/env bash
# emit_test.sh TENLO WRITE_CASES (STAGE TEXT)...: each stage is printed, with fixed and open sizes.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"

cases . <<'END'
case layer
input x f32[batch=5,7] ~1
const w f32[7,3] ~1
product = MatMul x w
y = Relu product
output y f32
END

while (($#)); do
    expect 0 emit layer/model.onnx --stage "$1"
    holds stdout "$2"
    expect 0 emit layer/model.onnx --stage "$1" --dim batch=5
    holds stdout "$2"
    shift 2
done
