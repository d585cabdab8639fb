#!/usr/bin/env bash
# symbolic_test.sh TENLO WRITE_CASES TEXT DEVICE: each case, compiled once, must give at every size
# what the interpreter gives when the sizes are fixed beforehand.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
text=$1 device=$2

set=0
for sizes in 1,1 2,7 6,6 19,40; do
    declare -A size=([m]=${sizes%,*} [n]=${sizes#*,})
    size[s]=$((size[m] + size[n]))
    sed "s/%m/${size[m]}/g; s/%n/${size[n]}/g; s/%s/${size[s]}/g" "$text" | cases "sized$set"
    for case in "sized$set"/*; do
        first=sized0/${case#*/} data=$case/test_data_set_0 # the others' random weights differ
        ((set)) || "$tenlo" info "$first/model.onnx" >"$first/info"
        info=$(<"$first/info") dims=()
        for name in m n s; do
            [[ $info != *[[\ ]${name}[],]* ]] || dims+=(--dim "$name=${size[$name]}")
        done
        ((${#dims[@]})) || fail "$first has no symbolic size"
        expect 0 run "$first" --inputs "$data" --out "$data" --format pb --device ref "${dims[@]}"
        ((set == 0)) || mv "$data" "$first/test_data_set_$set"
    done
    set=$((set + 1))
done
# A host learns the symbols from the inputs' shapes, so those keep their own.
expect 0 emit sized0/cache_and_a_mask_of_its_own_length/model.onnx --stage graph
holds stdout "f32[s]"

expect 0 check sized0/* --device "$device"
cat stdout
! grep "^ok" stdout | grep -qv "compiled once" || fail "a case was compiled for fixed sizes"
