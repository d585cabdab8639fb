#!/usr/bin/env bash
# inside_test.sh TENLO WRITE_CASES: a model's names in fetches, profiles, pictures and tenlo debug.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
export XDG_CACHE_HOME=$work/cache

model() {
    rm -rf net
    cases . <<END
case net
input x f32[n=2,2] 1 2 3 -4
input skip f32[m=2,2] 0 0 0 0
const w f32[2,2] 1 0 0 1
size = Shape x
p = MatMul x w @$1
q = Add p skip @join
r = Sqrt q @root
g = MatMul r w
y = Reshape g size
output y f32
END
}
model '<product&>'
data=(--inputs net/test_data_set_0)

# same FILE DEFINITION
same() {
    echo "output $2" >expected.tl
    expect 0 run expected.tl --out expected --device ref
    cmp "$1" expected/output_0.npy || fail "$1 is not $2"
}

# ---- Fetching, also of a value that only decides a shape. The two names for one size are unified.
expect 0 run net "${data[@]}" --out out --fetch q --fetch size --fetch y
same out/output_1.npy 'q[i < 2, j < 2] = f32(where(i + j == 2, -4, 2 * i + j + 1))'
same out/output_2.npy 'size[i < 2] = i64(2)'
cmp out/output_0.npy out/output_3.npy || fail "an output cannot be fetched"
expect 0 run net "${data[@]}" --out out --fetch size --dim n=2 --dim m=2
same out/output_1.npy 'size[i < 2] = i64(2)'
refuses 1 "there is no tensor named 'root'" run net "${data[@]}" --out out --fetch root

# ---- Printed stages and pictures
expect 0 emit net --stage graph
holds stdout ")  # r"
expect 0 emit net --stage dot
holds stdout '<product&amp;>, join, root'

# ---- Debugging runs
refuses 1 "net: found a NaN" debug net
holds stdout "The first NaN comes from 'root' (Sqrt)."
holds stdout "It reads 'q' f32[2, 2], with values from -4 to 3."
expect 0 debug net --compare
holds stdout "agree with the interpreter"
refuses 2 "--compare is for" debug net --compare --device ref

# ---- Profiles. The cache tells apart two models that differ only in a name.
model renamed
expect 0 save net --out net.tenlo
model product
expect 0 save net --out net.tenlo
expect 0 run net.tenlo "${data[@]}" --profile --by node
grep -Eq ' 1  product +MatMul +join, root' stdout || fail "the profile lacks the first product"
grep -Eq ' 1  g +MatMul' stdout || fail "a node without a name does not take its result's"
expect 0 run net --profile --by kind
grep -Eq ' 2  MatMul +Add, Sqrt' stdout || fail "the profile does not sum the products"
refuses 2 "--by is for --profile" run net "${data[@]}" --out out --by kind
refuses 1 "--fetch needs the model" run net.tenlo "${data[@]}" --out out --fetch q
refuses 1 "is compiled already" debug net.tenlo "${data[@]}"

# ---- A run's own errors
cases . <<'END'
case uneven
input a f32[n=2] 1 2
input b f32[m=3] 1 2 3
y = MatMul a b @dot
output y f32
END
expect 0 save uneven --out uneven.tenlo
refuses 1 "node 'dot' (MatMul)" run uneven.tenlo --inputs uneven/test_data_set_0 --out out
