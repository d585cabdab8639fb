#!/usr/bin/env bash
# Each command of the tenlo program, on .tl files. Formulas without inputs write the arrays.
#
#     notation_cli_test.sh TENLO DEVICE
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/onnx/common.sh
source "$here/../onnx/common.sh" "$1" unused
device=(--device "$2" --threads 1)
matmul=$here/../../examples/notation/matmul.tl

# array FILE DEFINITION
array() {
    echo "output $2" >array.tl
    expect 0 run array.tl --out made --device ref
    mv made/output_0.npy "$1"
}

mkdir -p product/test_data_set_0
data=product/test_data_set_0
cp "$matmul" product/model.tl
array $data/input_0.npy 'a[i < 2, k < 3] = f32(i + 1)'
array $data/input_1.npy 'b[k < 3, j < 4] = f32(k * j)'
array $data/output_0.npy 'c[i < 2, j < 4] = f32(3 * (i + 1) * j)'

# ---- run and check
expect 0 run "$matmul" --input b=$data/input_1.npy --input a=$data/input_0.npy --out out "${device[@]}"
cmp out/output_0.npy $data/output_0.npy || fail "the product is wrong"
expect 0 check product "${device[@]}"
holds stdout "compiled once for any size"
refuses 1 "input 'b' must be f32[k=3, n], but the file holds f32[2, 3]" \
    run "$matmul" --input a=$data/input_0.npy --input b=$data/input_0.npy --out out --device ref
refuses 1 "must be f32[m=5, k]" check product --dim m=5 --device ref
refuses 1 "has no size named 'q'; it has 'm', 'k', 'n'" info "$matmul" --dim q=1

# ---- Sizes that no input shows, and extents that are computed
array three.npy 'x[i < 3] = f32(i)'
array four.npy 'x[i < 4] = f32(i)'
printf 'input ends: f32[n + 1]\ninput x: f32[n]\nsize r\noutput y[i, j < r - 1] = x[i] * ends[i + 1]\n' >computed.tl
run=(run computed.tl --out out --device ref --input x=three.npy)
expect 0 "${run[@]}" --input ends=four.npy --dim r=2
array expected.npy 'y[i < 3, j < 1] = f32(i * (i + 1))'
cmp out/output_0.npy expected.npy || fail "computed.tl is wrong"
refuses 1 "input 'ends' must be f32[4], but the file holds f32[3]" "${run[@]}" --input ends=three.npy --dim r=2
refuses 1 "give it with --dim r=SIZE" "${run[@]}" --input ends=four.npy
refuses 1 "computed.tl: line 4, column 17: r - 1 is not a size" "${run[@]}" --input ends=four.npy --dim r=0

# ---- info, emit and aot
expect 0 info "$matmul" --dim k=7
holds stdout "input     a f32[m, k=7]"
holds stdout "output    c f32[m, n]"
expect 0 emit "$matmul" --stage expr --dim k=7
holds stdout "sum(k < 7) a[i, k] * b[k, j]"
if [[ $2 == cpu ]]; then
    expect 0 aot "$matmul" --name product --out library --dim m=2 --dim k=3 --dim n=4
    holds library/product.h product_run
fi

# ---- Files that are wrong
printf 'input x: f32[n]\r\n\r\noutput y[i] = z[i]\r\n' >wrong.tl
refuses 1 "wrong.tl: line 3, column 15: z is not defined" emit wrong.tl --stage expr
holds stderr "    output y[i] = z[i]"
echo 'y = 1' >silent.tl
refuses 1 "silent.tl has no output" info silent.tl
printf '\xff\xfey\0 \0=\0' >wide.tl
refuses 1 "save it as UTF-8" info wide.tl
refuses 1 "cannot read absent.tl" info absent.tl

# ---- bench: only a product has rivals, which get a row even where they are not installed
bench() {
    printf 'input a: f32[%s]\ninput b: f32[%s]\noutput c%s\n' "$@" >timed.tl
    expect 0 bench timed.tl --dim m=6 --seconds 0.001 --device ref
    grep -qE '^timed +tenlo +ok' stdout || fail "tenlo's row is not ok"
}
bench 'm, 5' '5, 3' '[i, j] = sum(k) a[i, k] * b[k, j]'
holds stdout openblas
bench '5, m' '2, 2, 5' '[p, q, j] = sum(k) a[k, j] * b[p, q, k]'
holds stdout openblas
bench 'm, m' 'm, m' '[i, j] = sum(k) a[k, i] * b[j, k]'
holds stdout openblas
bench 'm, m' 'm, m' '[i, j] = if i + j == 0 then 0 else sum(k) a[i, k] * b[k, j]'
! grep -q openblas stdout || fail "a formula that is no product raced a BLAS"
refuses 1 "give it with --dim k=SIZE" bench "$matmul" --dim m=2 --device ref
