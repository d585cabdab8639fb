#!/usr/bin/env bash
# cli_test.sh TENLO WRITE_CASES: the command line's forms, files, messages and exit statuses.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"

cases . <<'END'
case copy
input x i16[rows=2,3] 1 2 3 4 5 6
y = Identity x
output y i16[rows=2,3] 1 2 3 4 5 6

case add
input a f32[n=2] 1 2
input b=c f32[n=2] 10 20
output a f32[n=2] 1 2

case longer
input a f32[n=3] 1 2 3
output a f32[n=3] 1 2 3

case reshape
input x f32[2] 1 2
input shape i64[2] 2 1
y = Reshape x shape
output y f32[2,1] 1 2

case brain
input x f32[1] 1
y = Cast x to=16
output x f32[1] 1
output y bf16[1] 0x3f80

case unsupported
input x f32[1] 1
y = StringSplit x
output y f32[1] 1
END
data=test_data_set_0
ref=(--device ref)

# ---- Usage ----

for command in "" run check emit aot info; do
    expect 0 ${command:+"$command"} --help
    holds stdout "Usage: tenlo $command"
    holds stdout "--dim NAME=SIZE"
done
expect 0 --version
grep -qxE 'tenlo [0-9]+\.[0-9]+\.[0-9]+' stdout || fail "no version"
refuses 2 "a command is needed"
[[ ! -s stdout ]] || fail "a message went to standard output"
refuses 2 "there is no command 'frobnicate'" frobnicate
refuses 2 "run has no option --fast" run copy --fast
refuses 2 "run has no option -xy" run copy -xy
refuses 2 "--out needs a value" run copy --out
refuses 2 "--no-cache takes no value" info --no-cache=1
refuses 2 "run needs a model" run --out out
refuses 2 "run takes one model" run copy add --out out
refuses 2 "run needs --out DIR" run copy
refuses 2 "either --input or --inputs" run copy --input x=a --inputs b --out out
refuses 2 "--input takes NAME=FILE" run copy --input x.npy --out out
refuses 2 "--format takes npy or pb, not 'csv'" run copy --out out --format csv
refuses 2 "--device takes cpu, cuda or ref, not 'tpu'" check copy --device tpu
refuses 2 "--threads takes a whole number" check copy --threads 0
refuses 2 "--threads takes a whole number" check copy --threads 2x
refuses 2 "--dim takes NAME=SIZE" check copy --dim rows
refuses 2 "not '1,000'" check copy --dim rows=1,000
refuses 2 "--dim gives 'rows' two sizes" check copy --dim rows=1 --dim rows=2
refuses 2 "not '0,001'" check copy --rtol 0,001
refuses 2 "check needs a case" check
refuses 2 "emit needs --stage" emit copy
refuses 2 "--stage takes graph, expr" emit copy --stage ast
refuses 2 "--stage ptx is for --device cuda" emit copy --stage ptx --device cpu
refuses 2 "--stage asm is for --device cpu" emit copy --stage asm --arch sm_80
expect 0 --device=REF --threads 3 check --dim $'rows= 2\r' --no-cache -- copy/

# ---- .npy files ----

# npy VERSION DICTIONARY ELEMENTS
npy() {
    if (($1 == 1)); then
        printf '\x93NUMPY\1\0\x76\0%-117s\n%b' "$2" "$3"
    else
        printf '\x93NUMPY%b\0\x74\0\0\0%-115s\n%b' "\\x0$1" "$2" "$3"
    fi
}
plain="{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }"
little='\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06\x00'
npy 1 "$plain" "$little" >plain.npy
npy 2 "$plain" "$little" >version2.npy
npy 3 '{"shape":(2L,3L),"fortran_order":False,"descr":"<i2"}' "$little" >version3.npy
npy 1 "${plain/</>}" '\x00\x01\x00\x02\x00\x03\x00\x04\x00\x05\x00\x06' >big.npy
npy 1 "${plain/False/True}" '\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06\x00' >fortran.npy
cp plain.npy unmarked
for file in {plain,version2,version3,big,fortran}.npy unmarked copy/$data/input_0.pb; do
    expect 0 run copy/model.onnx --input "x=$file" --out out "${ref[@]}"
    cmp out/output_0.npy plain.npy || fail "$file was misread"
    rm -r out
done

bad_input() {
    refuses 1 "$1" run copy/model.onnx --input "x=${2:-bad.npy}" --out out "${ref[@]}"
}
head -c 135 plain.npy >bad.npy
bad_input "bad.npy: it is truncated: i16[2, 3] takes 12 bytes, but it has 7"
head -c 40 plain.npy >bad.npy
bad_input "its header is truncated"
npy 1 "$plain" "$little$little" >bad.npy
bad_input "it holds more than its header's i16[2, 3]"
npy 4 "$plain" "$little" >bad.npy
bad_input "version 4 of the .npy format"
npy 1 "${plain/i2/U16}" "$little" >bad.npy
bad_input "its element type '<U16' is not supported"
npy 1 "${plain/2, 3/2, -3}" "" >bad.npy
bad_input "the shape in its header is damaged"
npy 1 "${plain/2, 3/4611686018427387904, 8}" "" >bad.npy
bad_input "too large"
npy 1 "${plain/2, 3/3, 2}" "$little" >bad.npy
bad_input "input 'x' must be i16[rows=3, 3], but the file holds i16[3, 2]"
npy 1 "${plain/i2/u2}" "$little" >bad.npy
bad_input "but the file holds u16[2, 3]"
echo "1,2,3" >bad.npy
bad_input "does not start as a .npy file does"
printf 'PK\3\4....' >bad.npz
bad_input "it is an archive" bad.npz
bad_input "cannot read absent.npy: No such file" absent.npy

# ---- run ----

odd="é ü/a=b c"
mkdir -p "$odd"
cp copy/model.onnx "$odd/my model.onnx"
cp fortran.npy "$odd/input_0.npy"
expect 0 run "$odd/my model.onnx" --inputs "$odd" --out "$odd/new/deeper/" --format pb "${ref[@]}"
expect 0 run "$odd/my model.onnx" --input "x=$odd/new/deeper/output_0.pb" --out "$odd" "${ref[@]}"
cmp "$odd/output_0.npy" plain.npy || fail "a .pb file did not survive the round trip"
[[ $(ls -A "$odd/new/deeper") == output_0.pb ]] || fail "run wrote other files"
cp copy/$data/input_0.pb "$odd"
refuses 1 "input_0.pb exist: remove one" run copy --inputs "$odd" --out out

a=add/$data/input_0.pb
expect 0 run add --input "b=c=$a" --input "a=$a" --dim n=2 --out named "${ref[@]}"
refuses 1 "input 'b=c' is missing: the model expects f32[n]" run add --input "a=$a" --out out
refuses 1 "no input 'z'; it takes 'a' f32[n], 'b=c' f32[n]" run add --input "z=$a" --out out
refuses 1 "input 'a' is given twice" run add --input "a=$a" --input "a=$a" --out out
refuses 1 "input 'b=c' must be f32[n=2], but the file holds f32[3]" \
    run add --input "a=$a" --input b=c=longer/$data/input_0.pb --dim n=2 --out out
refuses 1 "input 'a' must be f32[n=5]" run add --inputs add/$data --dim n=5 --out out
refuses 1 "no dimension named 'm'; they have 'n'" run add --inputs add/$data --dim m=5 --out out
refuses 1 "no input_1.npy or input_1.pb for the input 'b=c'" run add --inputs longer/$data --out out
refuses 1 "holds an input_1, but the model has 1 input" run longer --inputs add/$data --out out
refuses 1 "there is no folder absent" run add --inputs absent --out out
refuses 1 "unsupported operators: StringSplit" run unsupported --out out
refuses 1 "cannot create the folder plain.npy" run add --inputs add/$data --out plain.npy "${ref[@]}"
[[ ! -e out ]] || fail "a failed run created its folder"

# The second output cannot be written, so neither may the first be.
refuses 1 "no type for bf16: use --format pb" run brain --inputs brain/$data --out out "${ref[@]}"
[[ -z $(ls -A out) ]] || fail "a failed run left files behind"

# A file that is named after a port is for that port, whatever its number.
cases . <<'END'
case difference
input a f32[1] 5
input b f32[1] 1
y = Sub a b
z = Add a b
output y f32[1] 4
output z f32[1] 6
END
files=difference/$data
for stem in input output; do
    mv $files/${stem}_0.pb first.pb
    mv $files/${stem}_1.pb $files/${stem}_0.pb
    mv first.pb $files/${stem}_1.pb
done
expect 0 check difference "${ref[@]}"
cp $files/input_0.pb $files/input_1.pb
refuses 1 "has two files for the input 'b'" check difference "${ref[@]}"
cp brain/$data/input_0.pb $files/input_1.pb
refuses 1 "input_1 names no input of the model, and another file is named 'b'" check difference "${ref[@]}"

# No result of an earlier run stays, whatever its number and format, unless this run reads it.
mkdir again
touch again/{output_0.pb,output_7.npy,output_notes.npy,input_0.npy}
expect 0 run copy --input x=plain.npy --out again "${ref[@]}"
[[ $(echo again/*) == "again/input_0.npy again/output_0.npy again/output_notes.npy" ]] ||
    fail "again holds $(echo again/*)"
refuses 1 "must be f32" run longer --input a=again/output_0.npy --out again "${ref[@]}"
cmp again/output_0.npy plain.npy || fail "a failed run removed its own input"
refuses 1 "absent.npy" run copy --input x=absent.npy --out again "${ref[@]}"
[[ ! -e again/output_0.npy ]] || fail "a failed run left an earlier result"

# A run's first draft is made a pipe, so that a signal finds it in the middle of writing.
printf 'case large\ninput x f32[100000] ~1\noutput x f32\n' | cases .
for signal in INT TERM; do
    mkdir stopped
    # shellcheck disable=SC2016 # the inner shell expands these
    env --default-signal=INT sh -c 'mkfifo "stopped/.output_0.$$" && exec "$@"' sh \
        "$tenlo" run large --inputs large/$data --out stopped "${ref[@]}" &
    until [[ -p stopped/.output_0.$! ]]; do sleep 0.01; done
    { kill -s $signal $! && cat >/dev/null; } <"stopped/.output_0.$!"
    status=0
    wait $! || status=$?
    ((status == 128 + $(kill -l $signal))) || fail "SIG$signal gave status $status"
    rmdir stopped || fail "SIG$signal left $(ls -A stopped)"
done

cases . <<'END'
case doubles
input x f64[3] 1e5 inf 1e39
output x f64

case singles
input x f32[3] ~1
output x f32

case halves
input x f16[3] 0 0 0
output x f16
END
doubles=(--input "x=doubles/$data/input_0.pb" --out out "${ref[@]}")
refuses 1 "element 2 of the file's f64[3] is 1e+39, which does not fit" run singles "${doubles[@]}"
refuses 1 "element 0 of the file's f64[3] is 100000, which does not fit" run halves "${doubles[@]}"

# ---- Files that are no model ----

refuses 1 "cannot read absent.onnx: No such file" info absent.onnx
printf 'version https://git-lfs.example/spec/v1\noid sha256:0\nsize 9\n' >lfs.onnx
refuses 1 "lfs.onnx is a Git LFS pointer" info lfs.onnx
: >cut.onnx
refuses 1 "cut.onnx is empty" info cut.onnx
size=$(wc -c <copy/model.onnx)
for length in 2 10 $((size / 2)) $((size - 4)) $((size - 1)); do
    head -c "$length" copy/model.onnx >cut.onnx
    refuses 1 "is truncated" info cut.onnx
done

# ---- check ----

cases . <<'END'
case specials
input x f32[4] nan inf 1.0005 0.000009
output x f32[4] nan inf 1 0

case off
input x f32[2,2] 1 1 1.00390625 1
output x f32[2,2] 1 1 1 1

case not_nan
input x f32[1] 1
output x f32[1] nan

case other_infinity
input x f32[1] inf
output x f32[1] -inf

case off_by_one
input x i64[1] 9007199254740993
output x i64[1] 9007199254740992

case other_shape
input x f32[1] 1
output x f32[1,1] 1

case half_near
input x f16[1] 0x3c08
output x f16[1] 0x3c00

case half_off
input x f16[1] 0x3c20
output x f16[1] 0x3c00

case half_cancelled # 40, -30, 20 and 0.06
input x f16[4] 0x5100 0xcf80 0x4d00 0x2bae
output x f16[4] 0x5100 0xcf80 0x4d00 0

case brain_near
input x bf16[1] 0x3f83
output x bf16[1] 0x3f80

case half_inside
input x f32[1] 1.008
narrow = Cast x to=10
y = Cast narrow to=1
output y f32[1] 1

case level_flipped
input x f32[4] 0 255 0 254
const scale f32[] 1
y = QuantizeLinear x scale
z = DequantizeLinear y scale
output y u8[4] 0 255 0 255
output z f32[4] 0 255 0 255

case levels_off
input x f32[4] 2 102 52 202
const scale f32[] 1
y = QuantizeLinear x scale
output y u8[4] 1 101 51 201

case bytes_off
input x u8[4] 0 255 0 254
output x u8[4] 0 255 0 255

case cancelled
input x f32[4] 40 -30 20 0.001
output x f32[4] 40 -30 20 0

case beside_huge
input x f32[4] 1e30 1e30 1e30 2
output x f32[4] 1e30 1e30 1e30 1
END
expect 0 check specials half_near cancelled reshape "${ref[@]}"
holds stdout "ok    reshape  error 0"
holds stdout "4 of 4 cases passed"
expect 0 check half_cancelled half_inside brain_near level_flipped "${ref[@]}"
refuses 1 "it is 254, but 255" check level_flipped --rtol 0.1 "${ref[@]}"
refuses 1 "off: output 'x': 1 of 4 elements differ; at [1, 0] it is 1.0039" check off copy "${ref[@]}"
holds stdout "FAIL  off  error 0.002"
holds stdout "1 of 2 cases passed"
expect 0 check off --rtol 0.01 "${ref[@]}"
expect 0 check off --atol 0.01 "${ref[@]}"
for case in not_nan other_infinity half_off beside_huge levels_off bytes_off; do
    refuses 1 "elements differ" check "$case" "${ref[@]}"
done
refuses 1 "elements differ" check cancelled --atol 1e-5 "${ref[@]}"
refuses 1 "it is 9007199254740993, but 9007199254740992" check off_by_one --rtol 1 "${ref[@]}"
refuses 1 "it is f32[1], but f32[1, 1] is expected" check other_shape "${ref[@]}"
refuses 1 "a case is a folder" check copy/model.onnx

# Every data set counts, whatever its number, and each has its own sizes.
mkdir longer/test_data_set_10
cp add/$data/{in,out}put_0.pb longer/test_data_set_10
expect 0 check longer "${ref[@]}"
cp add/$data/input_1.pb longer/test_data_set_10/output_0.pb
refuses 1 "longer: test_data_set_10: output 'a'" check longer "${ref[@]}"
rm longer/$data/output_0.pb
refuses 1 "has no output_0.npy or output_0.pb" check longer "${ref[@]}"
rm -r longer/test_data_set_*
refuses 1 "there is no folder longer/test_data_set_0" check longer "${ref[@]}"

# One program serves them all, even if only a later one shows that a name stands for two sizes.
for length in 2 3; do
    cases "joined$length" <<END
case joined
input a f32[n=2] 0 0
input b f32[n=$length] ~0
y = Concat a b axis=0
output y f32[$((2 + length))] ~0
END
done
mv joined3/joined/$data joined2/joined/test_data_set_1
expect 0 check joined2/joined "${ref[@]}"
holds stdout "compiled once for any size"

# ---- emit and info ----

refuses 2 "just one of them" emit copy --stage graph --timings
refuses 1 "no pass 'fuse'; the passes are graph, rules" emit copy --after fuse
expect 0 emit copy --after vectorize
holds stdout "run kernel0("
expect 0 emit copy/model.onnx --stage graph
holds stdout "rows"
expect 0 emit copy/model.onnx --stage graph --dim rows=77
holds stdout "77"
refuses 1 "input 'shape' decides a shape" emit reshape/model.onnx --stage graph
expect 0 emit reshape/model.onnx --stage expr --input shape=reshape/$data/input_1.pb

refuses 2 "--device ref has none" run copy --profile "${ref[@]}"

expect 0 info
for label in tenlo build CPU threads GPU; do
    grep -q "^$label " stdout || fail "info has no line for $label"
done
expect 0 info reshape/model.onnx
holds stdout "input     shape i64[2] (its value decides a shape)"
holds stdout "output    y f32[2, 1]"
holds stdout "operator  Reshape x1"
refuses 1 "unsupported operators: StringSplit" info unsupported/model.onnx
holds stdout "StringSplit x1 (unsupported)"

cases . <<'END'
case strange_attribute
input x f32[n=2] 1 2
y = Relu x slope=2
output y f32

case strange_type
input x string[1] 1
output x string

case never_fits
input x f32[n=2,3] ~1
const w f32[4,4] ~1
y = MatMul x w
output y f32

case needs_fixed_sizes
input x f32[n=6,1] ~1
const shape i64[2] 2 3
column = Squeeze x
y = Reshape column shape
output y f32

case unsupported_in_a_branch
input x ?f32[1] 1
input flag bool[] 0
branch volume y
y = StringSplit x
end
branch same x
end
z = If flag then_branch={volume} else_branch={same}
output z f32[1] 1

case unsupported_but_unused
input x f32[1] 1
y = StringSplit x
output x f32

case many_obstacles
input x f32[n=1,1,2,2] ~1
input flag bool[] 0
input words string[1] 1
sequence list
const label string[1] 1
a = Relu x slope=2
b = com.example:Mix a words list label
c = Relu b slope=3
d = MaxPool c kernel_shape=[1,1] auto_pad=ROUND
e = Cast d to=14
branch step more,next i,more,state
inner = Softmax state spread=1
next = StringConcat inner
end
f = Loop - flag e body={step}
branch rare g
g = StringSplit f
end
branch same f
end
y = If flag then_branch={rare} else_branch={same}
unused = ImageDecoder x
output y f32

case obstacle_behind_a_value
input x f32[2] 1 2
input shape i64[1] 2
flat = Reshape x shape
y = Relu flat slope=2
output y f32
END
expect 1 info many_obstacles
grep '^obstacle' stdout | cut -c11- >found
diff found - <<'END' || fail "info lists other obstacles"
input 'words' has the unsupported element type string
input 'list' is a sequence, but a program's ports are dense tensors
node 0 (Relu) and 1 more: attribute 'slope' is not supported here, in opset 18
node 1 (com.example.Mix): the operator is not supported
initializer 'label' has the unsupported element type string
node 3 (MaxPool): attribute 'auto_pad' is 'ROUND', but must be one of NOTSET|VALID|SAME_UPPER|SAME_LOWER
node 4 (Cast): attribute 'to' has the unsupported element type complex64
node 'body#0/Softmax' (Softmax): attribute 'spread' is not supported here, in opset 18
node 'body#0/StringConcat' (StringConcat): the operator is not supported, as it needs strings
node 'then_branch#3/StringSplit' (StringSplit): the operator is not supported, as it needs strings (if its branch is taken)
END
refuses 1 "attribute 'slope' is not supported" info obstacle_behind_a_value
refuses 1 "attribute 'slope' is not supported" info strange_attribute
refuses 1 "unsupported element type string" info strange_type
refuses 1 "(MatMul)" info never_fits
expect 0 info needs_fixed_sizes
expect 0 info unsupported_but_unused
expect 0 info unsupported_in_a_branch
holds stdout "input     x f32[...]"
expect 0 check unsupported_in_a_branch "${ref[@]}"

printf 'case escape\ninput \e[2J f32[1] 1\ny = Relu \e[2J\noutput y f32[1] 1\n' | cases .
expect 0 info escape/model.onnx
holds stdout 'input     \x1b[2J f32[1]'
refuses 1 "input '\x1b[2J' is missing" run escape/model.onnx --out out "${ref[@]}"
