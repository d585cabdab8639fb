#!/usr/bin/env bash
# files_test.sh TENLO WRITE_CASES: weights in other files, and inputs that do not quite fit.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
data=test_data_set_0
ref=(--device ref)

# noted TEXT ARGUMENT...: tenlo succeeds, with a note.
noted() {
    "$tenlo" "${@:2}" >stdout 2>stderr || fail "tenlo ${*:2} failed"
    holds stderr "tenlo: note: $1"
}

# ---- External data ----

folder="é models"
case=$folder/weighted

# external FILE [KEY=VALUE]...: makes $case, which needs the bytes 1 2 3 4 from there.
external() {
    rm -rf "$folder"
    cases "$folder" <<END
case weighted
input x u8[4] 10 20 30 40
external w u8[4] $*
y = Add x w
output y u8[4] 11 22 33 44
END
}

bad_data() {
    refuses 1 "external data of 'w': $1" run "$case" --inputs "$case/$data" --out out "${ref[@]}"
    [[ ! -e out ]] || fail "a failed run left output behind"
}

external sub/../sub/wéights
mkdir "$case/sub"
printf '\1\2\3\4 and more' >"$case/sub/wéights"
expect 0 check "$case" "${ref[@]}"
(cd "$case" && expect 0 run model.onnx --inputs $data --out out "${ref[@]}")

far=5000000001 # the file is sparse
external weights offset=$far length=4
printf '\1\2\3\4' | dd of="$case/weights" bs=1 seek=$far status=none
expect 0 check "$case" "${ref[@]}"
truncate -s $((far + 3)) "$case/weights"
bad_data "'weights' is truncated: it has $((far + 3)) bytes, but 4 are needed from offset $far on"

# Hugging Face's cache links each file of a snapshot to a blob.
external weights
mkdir blobs
mv "$case/model.onnx" blobs/1
printf '\1\2\3\4' | tee elsewhere >blobs/2
ln -s ../../blobs/1 "$case/model.onnx"
ln -s ../../blobs/2 "$case/weights"
expect 0 check "$case" "${ref[@]}"
ln -sf ../../elsewhere "$case/weights"
bad_data "'weights' is a link that leads outside the model's folder"

for outside in ../../elsewhere sub/../../../elsewhere "$PWD/elsewhere"; do
    external "$outside"
    bad_data "'$outside' lies outside the model's folder"
done
external weights
bad_data "$case/weights is missing"
mkdir "$case/weights"
bad_data "$case/weights is a folder, not a file of weights"
external weights offset=-1
bad_data "its offset is '-1', which is no count of bytes"
external weights
printf 'version https://git-lfs.example/spec/v1\n' >"$case/weights"
bad_data "$case/weights is a Git LFS pointer"
external weights length=3
printf '\1\2\3\4' >"$case/weights"
refuses 1 "initializer 'w' is shorter than its shape" check "$case" "${ref[@]}"

# ---- NumPy's default types ----

cases . <<END
case narrow
input a f32[2] 0.1 -3
input b f16[1] 0x3c01
input c i8[2] -128 127
input d bool[2] 0 1
output a f32[2] 0.1 -3
output b f16[1] 0x3c01
output c i8[2] -128 127
output d bool[2] 0 1

case wide
input a f64[2] 0.1 -3
input b f64[1] 1.00048828126
input c i64[2] -128 127
input d i64[2] 0 1
input big i64[2] 5 128
input real f64[2] 1 2
END
for k in 0 1 2 3; do
    cp wide/$data/input_$k.pb narrow/$data
done
noted "input 'a' was converted from f64 to f32" check narrow --rtol 0 --atol 0 "${ref[@]}"
holds stderr "input 'c' was converted from i64 to i8"
cp wide/$data/input_4.pb narrow/$data/input_2.pb
refuses 1 "input 'c' must be i8[2], but element 1 of the file's i64[2] is 128, which does not fit" \
    check narrow "${ref[@]}"
cp wide/$data/input_5.pb narrow/$data/input_2.pb
refuses 1 "input 'c' must be i8[2], but the file holds f64[2]" check narrow "${ref[@]}"

# ---- Sizes that a symbolic program cannot take ----

cases . <<END
case broadcast
input a f32[n=2] 1 2
input b f32[m=1] 10
input none f32[k=0]
joined = Concat none b axis=0
y = Add a joined
output y f32[2] 11 12

case zero_copies_a_size
input x f32[m=5,n=0]
n = Shape x start=1
twice = Concat n n axis=0
y = Reshape x twice
output y f32[5,0]

case squeezed
input x f32[n=1,2] 1 2
y = Squeeze x
output y f32[2] 1 2

case narrow_mask 23
input x f32[1,1,n=2,1] 0 0
input v f32[1,1,n=2,1] 1 3
input mask f32[n=2,m=1] 0 0
y = Attention x x v mask
output y f32[1,1,2,1] 2 2
END
expect 0 check narrow_mask "${ref[@]}"
noted "compiling for these inputs' sizes only (node 1 (Add): add: the sizes n and" check broadcast "${ref[@]}"
noted "compiling for these inputs' sizes only (node 2 (Reshape): a symbolic size of 0 in Reshape" check zero_copies_a_size "${ref[@]}"
noted "compiling for these inputs' sizes only (node 0 (Squeeze)" check squeezed "${ref[@]}"
