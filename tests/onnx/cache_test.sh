#!/usr/bin/env bash
# cache_test.sh TENLO WRITE_CASES DEVICE: one process reads the program that another cached.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
export XDG_CACHE_HOME=$work/cache

# On a GPU this is a product for tensor cores, whose plan has the most in it.
cases . <<'END'
case layer
input x f16[128,192] ~1
const w f16[192,128] ~1
y = MatMul x w
output y f16
END
run=(run layer --inputs layer/test_data_set_0 --device "$1")

expect 0 "${run[@]}" --out uncached --no-cache
[[ ! -e cache ]] || fail "--no-cache wrote to the cache"
expect 0 "${run[@]}" --out cold
entries=$(ls -i cache/tenlo/programs/*.program)
expect 0 "${run[@]}" --out warm
[[ $(ls -i cache/tenlo/programs/*.program) == "$entries" ]] || fail "the second run compiled again"
cmp uncached/output_0.npy warm/output_0.npy || fail "a cached program gives other bits"
