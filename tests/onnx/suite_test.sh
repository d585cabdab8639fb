#!/usr/bin/env bash
# suite_test.sh TENLO WRITE_CASES DEVICE all|sample: runs ONNX's own operator tests, from the folder
# that TENLO_ONNX_SUITE names. Exactly those that docs/onnx.md lists may fail. The sample takes one
# test of each family of names, and every 16th of the others.
root=$(realpath "$(dirname "$0")/../..")
if [[ -z ${TENLO_ONNX_SUITE:-} ]]; then
    echo "skipped: TENLO_ONNX_SUITE does not name a folder of ONNX's operator tests"
    exit 77
fi
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
device=$1 portion=$2
touch stdout stderr
suite=$(cd "$root" && realpath -m "$TENLO_ONNX_SUITE")
[[ -d $suite ]] || fail "TENLO_ONNX_SUITE names $suite, which is not a folder"

find -L "$suite" -mindepth 2 -maxdepth 2 -name model.onnx -printf '%P\n' |
    cut -d/ -f1 | LC_ALL=C sort |
    awk -F_ -v portion="$portion" 'portion == "all" || !seen[$2 ($2 == "reduce" ? $3 : "")]++ || NR % 16 == 0' >chosen
[[ -s chosen ]] || fail "$suite holds no cases"

# check RTOL ATOL < NAMES: adds the cases that pass to the file `passed`.
check() {
    (cd "$suite" &&
        xargs -r -n 24 -P "$(nproc)" "$tenlo" check --device "$device" --rtol "$1" --atol "$2") \
        >>stdout 2>>stderr || true
    awk '$1 == "ok" { print $2 }' stdout >passed
}

check 1e-3 1e-5 <chosen
# ONNX's repository also tests operators and types that tenlo does not offer.
sed -En 's/^tenlo: ([^:]+): (unsupported operators|.*unsupported element type|.*dense tensor$).*/\1/p' \
    stderr >foreign
grep -vxF -f passed -f foreign chosen >retried || true
while read -r name; do
    "$tenlo" info "$suite/$name" >described 2>&1 || true
    ! grep -Eq '\<b?f16\[' described || echo "$name"
done <retried | check 1e-2 1e-3

grep -vxF -f passed -f foreign chosen >failed || true
sed -n '/^## ONNX.s own tests/,/^## /s/^| \(`test_[^|]*\)|.*/\1/p' "$root/docs/onnx.md" | grep -o 'test_\w*' >listed
echo "$(wc -l <passed) passed, $(wc -l <failed) failed, and $(wc -l <foreign) need other operators or types"
if grep -vxF -f listed failed >surprises; then
    sed 's/.*/tenlo: &:/' surprises | grep -F -f - stderr >&2 || true
    echo "FAILED, and docs/onnx.md does not list them: $(xargs <surprises)" >&2
    exit 1
fi
! grep -xF -f listed passed || fail "docs/onnx.md lists those as failures, but they pass"
[[ -s passed ]] || fail "no case passed"
