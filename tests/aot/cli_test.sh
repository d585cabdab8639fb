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
END
run=(run layer --inputs layer/test_data_set_0)

expect 0 "${run[@]}" --out jitted

# No compiler, linker or archiver is within reach.
env PATH=/nowhere "$tenlo" aot layer/model.onnx --name model --out out --external-weights
holds out/model.h 'input 0: "x" f32[40, 70]'
cc -Iout "$here/host.c" -Lout -lmodel -lm -pthread -o host
tail -c $((40 * 70 * 4)) layer/test_data_set_0/input_0.pb | ./host 1 out/model.weights >answers
tail -c $((40 * 50 * 4)) jitted/output_0.npy | cmp - answers || fail "the library gives other bits"

expect 0 aot shaped --inputs shaped/test_data_set_0 --name shaped --out out
[[ $(grep ignored out/shaped.h) == *'"shape" i64[2], whose elements are ignored' ]] ||
    fail "the header does not single out the input that was bound"

refuses 2 "aot needs --name NAME" aot layer --out out
refuses 2 "aot needs --out DIR" aot layer --name model
refuses 2 "aot is for --device cpu or cuda" aot layer --name model --out out --device ref
refuses 1 "must start with a letter" aot layer --name my-model --out out
refuses 1 "is no CPU architecture" aot layer --name model --out out --arch z80
refuses 1 "cannot run aarch64 code" "${run[@]}" --out never --arch aarch64
