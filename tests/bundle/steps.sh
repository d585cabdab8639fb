# shellcheck shell=bash disable=SC2154
# What a GPU bundle runs, in order. The stages end within eight minutes, and one that ends early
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
stage 250
suite gemm_f32 gemm --dtype f32
stage 265
suite gemm_f16 gemm --dtype f16 "${one_shape[@]}"
stage 280
suite gemm_tf32 gemm --dtype tf32 "${one_shape[@]}"
stage 340
suite fused fused
stage 360
[[ ${one_shape[0]} == --small ]] || step torch_attention python3 torch_attention.py
suite launch launch
stage 380
for gemm in tenlo vendor; do
    step "dist_$gemm" bin/tenlo-dist --device cuda --gemm $gemm --use_cuda_graph --use_sharp \
        --use_user_buffer_registration --num_layers 10 --num_warmups 2 --num_iters 20
done

# Tests make the driver refuse calls on purpose, which is no finding.
stage 470 together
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
