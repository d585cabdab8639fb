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

# A chain of f16 nodes keeps f32, and yet each product gets 16-bit operands for the fastest units.
cases . <<'END'
case half_chain
input x f16[256,256] ~15360
input w f16[256,256] ~15360
first = MatMul x w
active = Sigmoid first
second = MatMul active w
y = Add second active
output y f16
END
expect 0 emit half_chain/model.onnx --stage schedule --arch sm_90a
(($(grep -c '^mark .* wgmma' stdout) == 2)) || fail "an f16 product does not use wgmma"
