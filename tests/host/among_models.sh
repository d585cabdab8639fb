#!/usr/bin/env bash
# among_models.sh PROGRAM WRITE_CASES: runs a test in a new folder that holds the models it loads.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/../onnx/common.sh"

printf '\0\0\200\77\0\0\0\100' >weights.bin
cases . <<'END'
case net
function Twice a y
y = Add a a
end
branch Yes t
t = Relu h
end
branch No e
e = Neg h
end
input x f32[n=3,2] ~1
input shape i64[2] 2 -1
input c bool[] 1
const w f32[2,2] 1 2 3 4
external b f32[2] weights.bin
m = Gemm x w b
h = local:Twice m
i = If c then_branch={Yes} else_branch={No}
y = Reshape i shape
output y f32[2,3] ~1
END
mv weights.bin net/
"$tenlo"
