# shellcheck shell=bash disable=SC2154
# What a GPU bundle runs, in order. The stages end within nine minutes, and one that ends early
# leaves its time to the next.

stage 10
step info bin/tenlo info

stage 50
step probes bin/prelude_probe "$results/probes" model

stage 160 together
for program in bin/*_emulated_test bin/dsl_*_test; do
    step "${program#bin/}" env TENLO_TEST_DEVICE=cuda "$program"
done

# The suites have the GPU to themselves.
suite() {
    step "$1" bin/tenlo bench "${@:2}" --device cuda --json "$results/$1.json" --html "$results/$1.html"
}
one_shape=(--shape 4096x4096x4096:NT)
! grep -qs emulated "$results/info.log" || one_shape=(--small) # for a rehearsal
stage 210
suite gemm_bf16 gemm --dtype bf16
stage 270
suite fused fused
stage 290
[[ ${one_shape[0]} == --small ]] || step torch_rivals python3 torch_rivals.py
stage 315
suite gemm_symbolic gemm --dtype bf16 --symbolic --seconds 0.15
stage 330
suite gemm_replayed gemm --dtype bf16 --replay --seconds 0.15

# The tuner's log has the speed of each other tile, number of stages and cluster.
stage 355
suite trials_gemm gemm --dtype bf16 "${one_shape[@]}" --tune 15 --trials --no-cache
stage 395
suite trials_fused fused --dtype bf16 --seconds 0.05 --tune 3 --trials --no-cache

stage 420
suite gemm_f32 gemm --dtype f32 --seconds 0.15
stage 430
suite gemm_f16 gemm --dtype f16 "${one_shape[@]}"
stage 440
suite gemm_tf32 gemm --dtype tf32 "${one_shape[@]}"
stage 450
suite launch launch
stage 465
for gemm in tenlo vendor; do
    step "dist_$gemm" bin/tenlo-dist --device cuda --gemm $gemm --use_cuda_graph --use_sharp \
        --use_user_buffer_registration --num_layers 10 --num_warmups 2 --num_iters 20
done

# Tests make the driver refuse calls on purpose, which is no finding.
stage 540 together
sanitize() {
    for tool in memcheck racecheck initcheck; do
        step "${tool}_$1" compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no \
            --target-processes all "${@:2}"
    done
}
sanitize probes bin/prelude_probe "$scratch/outputs" model
sanitize suites bin/tenlo bench gemm fused --small --seconds 0.01 --device cuda
for program in bin/*_emulated_test; do
    [[ $program == bin/cuda_@(host|graph|nccl|probe)_* ]] ||
        sanitize "$(basename "$program" _emulated_test)" env TENLO_SEEDS=0:12 "$program"
done
