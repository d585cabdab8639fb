#!/usr/bin/env bash
# saved_test.sh TENLO WRITE_CASES FOLDER: programs that were saved in an earlier format still run,
# even in a build without LLVM. Each was written by
#
#     tenlo save CASE --inputs CASE/test_data_set_0 --arch x86-64 --threads 2 --out FOLDER/CASE.tenlo
here=$(cd "$(dirname "$0")" && pwd)
# shellcheck source=tests/onnx/common.sh
source "$here/../onnx/common.sh"

cases . <"$here/saved/model.txt"
for name in looping maths large; do
    rm $name/model.onnx
    cp "$1/$name.tenlo" $name/model.tenlo
    expect 0 check $name
done
expect 0 info looping
holds stdout "input     x f32[n, 2]"
