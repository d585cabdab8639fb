#!/usr/bin/env bash
# save_test.sh TENLO WRITE_CASES: tenlo save, and a saved program in the other commands.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/onnx/common.sh
source "$here/common.sh"
export XDG_CACHE_HOME=$work/cache

cases . <<'END'
case layer
input x f32[n=5,70] ~1
const w f32[70,50] ~1
p = MatMul x w
y = Softmax p
output y f32
case shaped
input x f32[2,3] ~1
input shape i64[2] 3 2
y = Reshape x shape
output y f32
case reshaped
input x f32[2,3] ~1
input shape i64[2] 1 6
y = Reshape x shape
output y f32
END
data=(--inputs layer/test_data_set_0)

# ---- The same bits as the model gives, whatever the file is called
expect 0 run layer "${data[@]}" --format pb --out expected
expect 0 save layer --out layer.tenlo
cp layer.tenlo nameless
for file in layer.tenlo nameless; do
    expect 0 run $file "${data[@]}" --format pb --out out
    cmp out/output_0.pb expected/output_0.pb || fail "$file gives other bits"
done
MALLOC_PERTURB_=165 expect 0 save layer --out again.tenlo
cmp layer.tenlo again.tenlo || fail "the file holds something besides the program"

# ---- info, check and bench
expect 0 info layer.tenlo
holds stdout "output    y f32[n, 50]"
holds stdout "saved     for --device cpu"
mkdir saved
cp -r layer/test_data_set_0 saved
cp expected/output_0.pb saved/test_data_set_0
cp layer.tenlo saved/model.tenlo
expect 0 check saved
expect 0 bench saved --seconds 0
grep -q ' ok' stdout || fail "bench did not check the case"
"$tenlo" bench layer.tenlo --dim n=3 --seconds 0 >stdout 2>stderr || fail "bench refused the file"
holds stdout unchecked

# ---- A formula, and a size that no input shows
printf 'size r\noutput y[i < r] = f32(i * i)\n' >squares.tl
expect 0 save squares.tl --out squares.tenlo
expect 0 run squares.tl --dim r=4 --out expected
expect 0 run squares.tenlo --dim r=4 --out out
cmp out/output_0.npy expected/output_0.npy || fail "the formula gives other bits"
refuses 1 "give it with --dim r=SIZE" run squares.tenlo --out out

# ---- An input that decided a shape must keep its value
expect 0 save shaped --inputs shaped/test_data_set_0 --out shaped.tenlo
expect 0 run shaped.tenlo --inputs shaped/test_data_set_0 --out out
refuses 1 "input 'shape' differs" run shaped.tenlo --inputs reshaped/test_data_set_0 --out out

# ---- Refusals
refuses 1 "must be f32[n=2, 70]" run layer.tenlo "${data[@]}" --dim n=2 --out out
refuses 1 "--strict cannot apply" run layer.tenlo "${data[@]}" --strict --out out
refuses 1 "was compiled for --device cpu" run layer.tenlo "${data[@]}" --device ref --out out
refuses 1 "is compiled already" emit layer.tenlo --stage graph
refuses 1 "is compiled already" save layer.tenlo --out other.tenlo
for file in layer/model.onnx layer/test_data_set_0/input_0.pb; do
    refuses 1 "not a saved program" save layer --out $file
done
expect 0 save layer --out nameless
refuses 1 "decides a shape" save shaped --out layer.tenlo
cmp layer.tenlo again.tenlo || fail "a failure changed the earlier file"
refuses 2 "needs --out FILE" save layer
refuses 2 "cpu or cuda" save layer --device ref --out other.tenlo
head -c 1000 layer.tenlo >short.tenlo
refuses 1 "cannot load short.tenlo: it is cut short" info short.tenlo
cp layer/model.onnx foreign.tenlo
refuses 1 "it is not a saved program" info foreign.tenlo
