#!/usr/bin/env bash
# tenlo-dist, as its users see it. Usage: program_test.sh PROGRAM PART
set -euo pipefail
# shellcheck source=tests/dist/environment.sh
source "$(dirname "$0")/environment.sh"
dist=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
tiny=(-m 24 -n 9 -k 16 --alpha -0.5 --beta 2 --num_layers 3 --num_warmups 1 --num_iters 4 --json out.json)

fail() {
    echo "FAIL: $*" >&2
    cat log out.json >&2
    exit 1
}

passes() {
    rm -f nccl.log
    "$@" >log 2>&1 || fail "$* failed"
    has status '"ok"'
}

# refuses STATUS COUNT WORDS COMMAND...: so many ranks say those words.
refuses() {
    local status=0
    "${@:4}" >log 2>&1 || status=$?
    ((status == $1)) || fail "${*:4} exits with $status"
    lines "$2" "$3"
}

lines() {
    [[ $(grep -cE -- "$2" "${3:-log}") == "$1" ]] || fail "not $1 lines with: $2"
}

field() {
    sed -nE "s/^  \"$1\": (.*[^,]),?$/\1/p" out.json
}

has() {
    [[ $(field "$1") == "$2" ]] || fail "$1 is not $2"
}

holds() {
    awk "BEGIN { exit !($1) }" || fail "not so: $1"
}

check_summary() {
    lines "$1" '^Parameters: m=24, n=9, k=16, alpha=-0.500000, beta=2.000000, num_layers=3,'
    for step in 0 1 2 3; do
        lines "$1" "^Latency of step $step: [0-9.e+-]+ ms$"
    done
    has ranks "$1"
    has collectives 3
    holds "$(field launches) >= 6 && $(field launches) % 3 == 0"
    holds "$(field step_times) > 0"
    [[ $(field emulated) == true ]] || holds "$(field compute) > 0 && $(field communication) > 0"
    holds "$(field step_times_50) <= $(field step_times_90) && $(field step_times_95) == $(field step_times_99)"
    slowest=$(sed -nE 's/^Latency of step .*: (.*) ms/\1/p' log | sort -g | tail -n 1)
    holds "($(field step_times_99.9) / $slowest - 1) ^ 2 < 1e-10"
}

cpu() {
    tiny+=(--device cpu)
    for ranks in 1 2 4; do
        passes launch $ranks "$dist" "${tiny[@]}"
        check_summary $ranks
    done
    passes launch 2 "$dist" "${tiny[@]}" --gemm vendor --tune_gemm
    check_summary 2
    has launches 9
    lines 1 'tuning +not applicable'

    passes launch 2 "$dist" "${tiny[@]}" --dtype f16 --tune_gemm --tune_seconds 1 --use_sharp \
        --use_cuda_graph --use_user_buffer_registration --plan 1000 --link_latency 2 --link_bandwidth 0.001
    lines 3 'not applicable on the CPU'
    has sharp '"not applicable"'
    lines 1 '^Model, not a measurement'
    # 3 layers of 144 floats, at 1 ms for 1000 bytes and 0.002 ms for each message.
    mapfile -t last < <(grep -A2 '"ranks": 1000' out.json | grep -oE '[0-9.]+')
    holds "($(field compute) + 3 * (2 * 0.999 * 0.576 + 1998 * 0.002) - ${last[1]}) ^ 2 < 1e-10"
    holds "($(field compute) + 3 * (2 * 0.999 * 0.576 + 20 * 0.002) - ${last[2]}) ^ 2 < 1e-10"
}

bad_input() {
    tiny+=(--device cpu)
    refuses 2 1 "^tenlo-dist: -m takes a whole number" "$dist" -m 0
    refuses 2 1 "^tenlo-dist: --plan takes a whole number from 1 to 1024" "$dist" --plan 1025
    refuses 2 1 "^tenlo-dist: there is no option --layers" "$dist" --layers 2
    refuses 1 2 "disagree on the parameters" launch 1 "$dist" "${tiny[@]}" : -np 1 "$dist" "${tiny[@]}" -k 8
    has status '"failed"'
    refuses 1 2 "on rank 0: cannot write" launch 2 "$dist" "${tiny[@]}" --json missing/out.json
    refuses 1 2 "not finite in f16" launch 2 "$dist" "${tiny[@]}" --dtype f16 --alpha 1000
    has status '"failed"'
    refuses 1 2 "underflows in f16" launch 2 "$dist" "${tiny[@]}" --dtype f16 --alpha 1e-3 --beta 0
    has status '"failed"'

    # A rank is killed in a run that would go on for hours. No earlier success may be left.
    passes launch 1 "$dist" "${tiny[@]}"
    tiny+=(--num_warmups 100000000)
    : >log
    (
        while [[ -f log ]] && ! grep -q Parameters log; do sleep 0.1; done
        sleep 0.5
        kill -KILL "$(<victim)"
    ) &
    # shellcheck disable=SC2016
    refuses 137 1 "exited on signal 9" launch 1 "$dist" "${tiny[@]}" : \
        -np 1 sh -c 'echo $$ >victim && exec "$@"' sh "$dist" "${tiny[@]}"
    has status '"failed"'
}

one_gpu() {
    export TENLO_STANDIN_NCCL_LOG=$work/nccl.log OMPI_MCA_ess_singleton_isolated=1
    # Each of the 3 layers runs in 1 + 4 steps, and in 4 more for the split.
    passes "$dist" "${tiny[@]}"
    check_summary 1
    has device '"cuda"'
    has sharp '"off"'
    lines 27 '^ncclAllReduce 144 f16$' nccl.log
    lines 0 'collnet|Register|refused' nccl.log

    for gemm in tenlo vendor; do
        passes "$dist" "${tiny[@]}" --gemm $gemm --use_cuda_graph --use_sharp --use_user_buffer_registration
        has sharp '"requested"'
        has user_buffer_registration '"confirmed"'
        lines 1 'collnet' nccl.log
        lines 3 '^ncclAllReduce 144 f16, registered, captured$' nccl.log
        lines 30 '^ran$' nccl.log
        lines 0 refused nccl.log
    done

    TENLO_STANDIN_NCCL=corrupts refuses 1 1 "the result is wrong" "$dist" "${tiny[@]}"
    has status '"failed"'
    TENLO_STANDIN_NCCL=peer-died refuses 1 1 "a remote process exited" "$dist" "${tiny[@]}"
}

two_gpus() {
    tiny+=(--device cuda)
    passes launch 2 "$dist" "${tiny[@]}" --dtype bf16 --use_cuda_graph
    check_summary 2

    passes launch 1 "$dist" "${tiny[@]}" --gemm vendor --tune_gemm
    alone=$(field candidates)
    holds "$alone > 2"
    passes launch 2 "$dist" "${tiny[@]}" --gemm vendor --tune_gemm
    has candidates "$alone"

    ONE_GPU=shared refuses 1 2 "ranks 0 and 1 are on the same GPU" launch 2 "$dist" "${tiny[@]}"
}

"$2"
