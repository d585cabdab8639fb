#!/usr/bin/env bash
# cli_test.sh TENLO WRITE_CASES: tenlo aot.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/onnx/common.sh
source "$here/../onnx/common.sh"
export XDG_CACHE_HOME=$work/cache

cases . <<'END'
case layer
input x f32[40,70] ~1
const w f32[70,50] ~1
p = MatMul x w
y = Softmax p
output y f32
case shaped
input x f32[2,3] ~1
input shape i64[2] 3 2
y = Reshape x shape
output y f32
case lookup
input ids i64[2] 0 1
const table f32[3,4] ~1
y = Gather table ids
output y f32
END
run=(run layer --inputs layer/test_data_set_0)

expect 0 "${run[@]}" --out jitted

# No compiler, linker or archiver is within reach.
env PATH=/nowhere "$tenlo" aot layer/model.onnx --name model --out out --external-weights
holds out/model.h 'input 0: "x" f32[40, 70]'
cc -Iout "$here/host.c" -Lout -lmodel -lm -pthread -o host
tail -c $((40 * 70 * 4)) layer/test_data_set_0/input_0.pb | ./host 1 out/model.weights >answers
tail -c $((40 * 50 * 4)) jitted/output_0.npy | cmp - answers || fail "the library gives other bits"

# serve CASE: makes a library of the case, and a host for it.
serve() {
    expect 0 aot "$1" --inputs "$1/test_data_set_0" --name model --out "$1/out"
    cc -I"$1/out" "$here/host.c" -L"$1/out" -lmodel -lm -pthread -o host
}
# request ZERO_BYTES NUMBER...: so many zeros, then small numbers as i64.
request() {
    head -c "$1" /dev/zero
    for number in "${@:2}"; do printf '%b\0\0\0\0\0\0\0' "\\x0$number"; done
}
serve shaped
request 24 3 2 | ./host 1 >answers
request 24 2 3 | ./host 1 >answers 2>said && fail "the library ignores an input that was bound"
holds said "input 'shape' differs in 2 of its elements from the value that it was compiled for"
serve lookup
request 0 2 0 | ./host 1 >answers
request 0 2 3 | ./host 1 >answers 2>said && fail "the library takes an index out of range"
holds said "(Gather): the index 3 is out of range for axis 0, of size 3"

refuses 2 "aot needs --name NAME" aot layer --out out
refuses 2 "aot needs --out DIR" aot layer --name model
refuses 2 "aot is for --device cpu or cuda" aot layer --name model --out out --device ref
refuses 1 "must start with a letter" aot layer --name my-model --out out
refuses 1 "is no CPU architecture" aot layer --name model --out out --arch z80
refuses 1 "cannot run aarch64 code" "${run[@]}" --out never --arch aarch64
