#!/usr/bin/env bash
# suite_test.sh TENLO WRITE_CASES SUITE DEVICE all|sample: runs ONNX's node tests. Exactly those in
# suite_refusals.list may be refused, and exactly those that docs/onnx.md disputes may give other
# values. The sample takes one test of each family of names, and every 32nd of the others.
here=$(realpath "$(dirname "$0")")
if [[ ! -d $3 ]]; then
    echo "skipped: $3 does not hold ONNX's node tests, which scripts/test writes there"
    exit 77
fi
suite=$(realpath "$3")
# shellcheck source=tests/onnx/common.sh
source "$here/common.sh"
device=$2 portion=$3
export LC_ALL=C

find "$suite" -mindepth 1 -maxdepth 1 -printf '%P\n' | sort |
    awk -F_ -v portion="$portion" 'portion == "all" || !seen[$2 ($2 == "reduce" ? $3 : "")]++ || NR % 32 == 0' >chosen

# check RTOL ATOL < NAMES. Each batch has files of its own, since messages written at once would mix.
check() {
    # shellcheck disable=SC2016 # the inner shell expands these
    (cd "$suite" && xargs -r -n 24 -P "$(nproc)" sh -c 'exec "$@" >>"$0/$$.out" 2>>"$0/$$.err"' \
        "$work" "$tenlo" check --device "$device" --rtol "$1" --atol "$2") || true
    cat ./*.out >stdout
    cat ./*.err >stderr
    awk '$1 == "ok" { print $2 }' stdout >passed
    awk '$1 == "FAIL" && $3 == "error" { print $2 }' stdout | sort -u | { grep -vxF -f passed || true; } >wrong
}

check 1e-3 1e-5 <chosen
while read -r name; do
    "$tenlo" info "$suite/$name" >described
    ! grep -Eq '\<b?f16\[' described || echo "$name"
done <wrong >coarse
check 1e-2 1e-3 <coarse
lacking='unsupported operators|unsupported element type|must be one of'
sed -En "s/^tenlo: ([^:]+): .*($lacking).*/\\1/p" stderr >refused
echo "$(wc -l <passed) passed, $(wc -l <refused) were refused, and $(wc -l <wrong) gave other values"

# holds_exactly OUTCOME PLACE < NAMES: of the chosen tests, those names alone have the outcome.
holds_exactly() {
    sort | comm -12 - chosen | diff - <(sort "$1") >differences && return 0
    sed -n 's/^> \(.*\)/tenlo: \1:/p' differences | grep -F -f - stderr >&2 || true
    sed -n -e "s|^> \\(.*\\)|FAILED: \\1 is $1, and $2 does not say so|p" \
        -e "s|^< \\(.*\\)|FAILED: $2 says that \\1 is $1, but it is not|p" differences >&2
    return 1
}

status=0
grep '^test_' "$here/suite_refusals.list" | holds_exactly refused suite_refusals.list || status=1
sed -n '/^## ONNX.s own tests/,/^## /s/^|\([^|]*\).*/\1/p' "$here/../../docs/onnx.md" | grep -o 'test_\w*' |
    holds_exactly wrong docs/onnx.md || status=1
if grep -vxF -f passed -f refused -f wrong chosen >broken; then
    sed 's/.*/tenlo: &:/' broken | grep -F -f - stderr >&2 || true
    echo "FAILED for another reason than a missing operator or type: $(xargs <broken)" >&2
    status=1
fi
[[ -s passed ]] || fail "no case passed"
exit $status
