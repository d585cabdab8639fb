#!/usr/bin/env bash
# stored_test.sh TENLO WRITE_CASES FOLDER: what a release stored for model.txt still opens.
#
# The release wrote the folder's files with the options below. Its tuner was built to accept every
# candidate, so that the winners differ from the automatic steps.
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/onnx/common.sh
source "$here/../onnx/common.sh"
export XDG_CACHE_HOME=$work/cache
stored=$1
options=(--arch x86-64 --threads 1)

cases . <"$here/model.txt"
run=(run layer --inputs layer/test_data_set_0 "${options[@]}")
steps() {
    sed -E 's/ *#.*//; s/^kernel[0-9]+//; /^$/d' "$1"
}

# tenlo schedule 1
expect 0 emit layer --stage schedule "${options[@]}"
[[ $(steps stdout) != "$(steps "$stored/schedule.txt")" ]] || fail "the stored steps prove nothing"
expect 0 emit layer --stage schedule "${options[@]}" --schedule "$stored/schedule.txt"
[[ $(steps stdout) == "$(steps "$stored/schedule.txt")" ]] || fail "the saved steps were not applied"
expect 0 run layer --inputs layer/test_data_set_0 --device ref --format pb --out layer/expected
cp layer/expected/output_0.pb layer/test_data_set_0
expect 0 check layer "${options[@]}" --schedule "$stored/schedule.txt" --no-cache

# tenlo tuning 2
mkdir -p cache/tenlo
cp -r "$stored/tuning" cache/tenlo
"$tenlo" emit layer --stage schedule "${options[@]}" --tune 0 >stdout 2>stderr || fail "tuning failed"
[[ $(steps stdout) == "$(steps "$stored/schedule.txt")" ]] || fail "the stored winners were not used"

# tenlo program 1: an entry of another build is replaced, even if it has this build's name.
expect 0 "${run[@]}" --out cold
entry=(cache/tenlo/programs/*.program)
cp "$stored/entry.program" "${entry[0]}"
"$tenlo" "${run[@]}" --out rebuilt >stdout 2>stderr || fail "an old cache entry stopped the run"
cmp cold/output_0.npy rebuilt/output_0.npy || fail "an old cache entry changed the result"
! cmp -s "$stored/entry.program" "${entry[0]}" || fail "an old cache entry was kept"

# tenlo weights 1: a library that is made again reads the file that is already deployed.
expect 0 aot layer --name model --out library --external-weights --arch x86-64
cc -Ilibrary "$here/../aot/host.c" -Llibrary -lmodel -lm -pthread -o host
{
    tail -c $((96 * 130 * 4)) layer/test_data_set_0/input_0.pb
    tail -c $((4 * 200 * 4)) layer/test_data_set_0/input_1.pb
} | ./host 1 "$stored/model.weights" >answers
tail -c $((96 * 200 * 4)) cold/output_0.npy | cmp - answers || fail "the stored weights give other bits"
