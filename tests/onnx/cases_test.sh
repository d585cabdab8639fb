#!/usr/bin/env bash
# cases_test.sh TENLO WRITE_CASES TEXT DEVICE [OPTION...]: holds every case of a text to what it
# expects. The options go to tenlo check.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
text=$1 device=$2

cases all <"$text"
accepted=()
for case in all/*; do
    data=$case/test_data_set_0
    if [[ -e $case/refused ]]; then
        refuses 1 "$(<"$case/refused")" run "$case/model.onnx" --inputs "$data" --out out \
            --device "$device"
        [[ ! -e out ]] || fail "$case left output behind"
        continue
    fi
    [[ -e $data/output_0.pb ]] ||
        expect 0 run "$case/model.onnx" --inputs "$data" --out "$data" --format pb --device ref
    accepted+=("$case")
done
((${#accepted[@]} == 0)) || expect 0 check "${accepted[@]}" --device "$device" "${@:3}"
cat stdout
