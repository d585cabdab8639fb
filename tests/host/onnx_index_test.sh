#!/usr/bin/env bash
# onnx_index_test.sh TENLO WRITE_CASES DEVICE: an index out of range fails the run, under its node's name.
here=$(cd "$(dirname "$0")" && pwd)
device=$3
# shellcheck source=tests/onnx/common.sh
source "$here/../onnx/common.sh"

cases . <<'END'
case Gather
input x f32[3,2] ~1
input i i64[2] 1 3
y = Gather x i
output y f32
case GatherElements
input x f32[2,3] ~1
input i i32[2,1] -3 -4
y = GatherElements x i axis=1
output y f32
case GatherND
input x f32[4,3] ~1
input i i64[2,2] 3 -3 0 3
y = GatherND x i
output y f32
case ScatterElements
input x f32[3] ~1
input i i64[2] -1 -5
input u f32[2] ~1
y = ScatterElements x i u
output y f32
case ScatterND
input x f32[3,2] ~1
input i i64[2,1] -3 7
input u f32[2,2] ~1
y = ScatterND x i u
output y f32
case folded
input x f32[2] ~1
const table f32[3] 1 2 3
const i i64[2] 0 3
taken = Gather table i
y = Add x taken
output y f32
END

fails() {
    refuses 1 "$2" run "$1" --inputs "$1/test_data_set_0" --out out --device "$device" --no-cache
}
fails Gather "(Gather): the index 3 is out of range for axis 0, of size 3"
fails GatherElements "(GatherElements): the index -4 is out of range for axis 1, of size 3"
fails GatherND "(GatherND): the index 3 is out of range for axis 1, of size 3"
fails ScatterElements "(ScatterElements): the index -5 is out of range for axis 0, of size 3"
fails ScatterND "(ScatterND): the index 7 is out of range for axis 0, of size 3"
fails folded "(Gather): the index 3 is out of range for axis 0, of size 3"
