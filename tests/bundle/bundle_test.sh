#!/usr/bin/env bash
# A light rehearsal of the GPU bundle, on the stand-in. Usage: bundle_test.sh BUILD
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/bundle results=$scratch/results

fail() {
    echo "$*" >&2
    tail -n 20 "$results"/*.log >&2 || true
    exit 1
}

# expect STEP STATUS [TEXT IN ITS LOG]
expect() {
    grep -qF "{\"name\": \"$1\", \"status\": \"$2\"" "$results/report.json" || fail "$1 is not $2"
    grep -qF ">$2</b>" "$results/report.html" || fail "the page lacks $2"
    (($# < 3)) || grep -qF -- "$3" "$results/$1.log" || fail "the log of $1 lacks: $3"
}

# Each piece of the prelude that holds PTX has a probe.
for name in tl_wgmma tl_wgmma_registers $(sed -n 's|^//: \(tl_[^ ]*\).*|\1|p' "$root"/codegen/cuda/prelude/{ampere,hopper}.cuh); do
    grep -qw "$name" "$root"/tests/bundle/*.cu || fail "no probe uses $name"
done

"$root/scripts/gpu-bundle" --from "$1" "$bundle"

# This takes the place of compute-sanitizer, which needs a real driver.
mkdir "$scratch/tools"
cat >"$scratch/tools/compute-sanitizer" <<'END'
#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
exec "$@"
END
chmod +x "$scratch/tools/compute-sanitizer"
export PATH=$scratch/tools:$PATH

"$bundle/run" "$results" '^(info|dsl_stage_test|initcheck_probes|gemm_bf16)$' || fail "a step failed"
expect info ok emulated
expect initcheck_probes ok "ok: wgmma_f16_256"
tar -tzf "$results.tar.gz" | grep -cx results/report.json >/dev/null || fail "the archive lacks the report"
grep -q '"workload"' "$results/report.json" || fail "the report lacks the suite's rows"

# Hardware that differs from the model fails just the probes that show it.
! TENLO_STANDIN_FAULT=mma,barrier "$bundle/run" "$results" '^probes$' || fail "faults went unnoticed"
expect probes failed "failed: mma_bf16: 128 words differ"
expect probes failed "failed: tma_load_2d: it ended the process"
expect probes failed "ok: wgmma_f16_256"
TENLO_STANDIN_DEVICE=sm_89 "$bundle/run" "$results" '^probes$' || fail "sm_89 failed"
expect probes ok "skipped: barrier"

# No step stops the rest, and no output spoils the reports.
cat >"$bundle/steps.sh" <<'END'
stage 3
step hangs sleep 600
step late true
stage 600
step fails sh -c 'printf "\"\\\\<\t\001\377\n"; exit 124'
step absent no-such-program
step passes true
END
! "$bundle/run" "$results" || fail "failures went unnoticed"
expect hangs timed-out
expect late not-run
expect fails failed
expect absent missing
expect passes ok
grep -qF '"log": "\"\\< "' "$results/report.json" || fail "the JSON is not escaped"
grep -qF '<pre>"\&lt; </pre>' "$results/report.html" || fail "the page is not escaped"
