#!/usr/bin/env bash
# schedule_test.sh TENLO WRITE_CASES: --schedule and --tune.
# shellcheck source=tests/onnx/common.sh
source "$(dirname "$0")/common.sh"
export XDG_CACHE_HOME=$work/cache

cases . <<'END'
case layer
input x f32[40,70] ~1
const w f32[70,50] ~1
y = MatMul x w
output y f32
END
run=(run layer --inputs layer/test_data_set_0)

expect 0 emit layer --stage schedule
mv stdout saved
expect 0 emit layer --stage schedule --schedule saved
cmp saved stdout || fail "the schedule changed on its way back"
expect 0 "${run[@]}" --out automatic
expect 0 "${run[@]}" --out replayed --schedule saved
cmp automatic/output_0.npy replayed/output_0.npy || fail "the saved schedule gives other bits"

printf 'tenlo schedule 1\nkernel0\nsplit i0 by 3 -> rows row\n' >mine
expect 0 emit layer --stage loops --schedule mine
holds stdout "for rows < 14"
expect 0 bench layer/model.onnx --seconds 0 --schedule mine

echo "mark k2 parallel" >>mine
refuses 1 "line 4: k2 is folded over" "${run[@]}" --out never --schedule mine
[[ ! -e never ]] || fail "a refused run wrote its folder"
sed -E 's/^(kernel0) [0-9a-f]+/\1 0123456789abcdef/' saved >stale
for _ in fresh cached; do
    "$tenlo" "${run[@]}" --out stale_results --schedule stale 2>stderr || fail "a stale section was refused"
    holds stderr "go unused, and automatic ones take their place: kernel0 (line 3)"
done
refuses 1 "cannot read missing" emit layer --stage loops --schedule missing
refuses 1 "cannot read layer" emit layer --stage loops --schedule layer
printf 't\0e\0' >wide
refuses 1 "save it as UTF-8" emit layer --stage loops --schedule wide

# Which candidate wins is up to the clock, so only the bookkeeping is checked.
tune() {
    "$tenlo" "$@" >stdout 2>stderr || fail "tenlo $* failed"
    holds stderr "tuning [####################]"
}
rm -rf cache # which the runs above have filled with programs
tune emit layer --stage schedule --tune=0
cmp saved stdout || fail "no time to tune, and yet the schedule changed"
tune emit layer --stage schedule --tune 600 --no-cache
[[ ! -e cache ]] || fail "--no-cache wrote to the cache"
tune run --tune layer --inputs layer/test_data_set_0 --out tuned
grep -qr "^tenlo tuning 2" cache/tenlo/tuning || fail "nothing was kept"
tune bench layer/model.onnx --seconds 0 --tune 0
holds stderr "0 tried"
expect 0 emit layer --stage schedule
cmp saved stdout || fail "a winner was used without --tune"

"$tenlo" emit layer --stage schedule --tune 600 --trials --no-cache >stdout 2>stderr
grep -q "^tune: kernel0.* [0-9.]*x" stderr || fail "--trials listed no candidate"
refuses 2 "--trials is for --tune" emit layer --trials

refuses 2 "--tune takes a number" "${run[@]}" --out never --tune -1
refuses 2 "--tune is for --device cpu" "${run[@]}" --out never --tune --device ref
