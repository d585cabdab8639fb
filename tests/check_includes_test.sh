#!/usr/bin/env bash
# Plants one include at a time in an empty tree, and expects the check's verdict on it.
set -euo pipefail
check=$(dirname "$0")/../scripts/check-includes
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

expect() {
    local verdict=$1 file=$2 include=$3 root found=allowed
    root=$(mktemp -d -p "$scratch")
    mkdir -p "$root/$(dirname "$file")"
    printf '/* planted */\n%s\n' "$include" >"$root/$file"
    if ! "$check" "$root" 2>"$scratch/message"; then
        found=refused
        grep -q "^$file:2: " "$scratch/message" || found="refused without its place"
    fi
    if [[ $found != "$verdict" ]]; then
        echo "$include in $file: expected $verdict, but it was $found" >&2
        exit 1
    fi
}

expect allowed ir/a.c '#include "support/arena.h"'
expect allowed ir/a.c '#include <sys/mman.h>'
expect allowed lowering/rules/a.c '#include "ir/node.h"'
expect allowed runtime/a.c '#include <tenlo/program.h>'
expect allowed bench/a.c '#include "tool/message.h"'
expect allowed cli/main.c '#include "bench/bench.h"'
expect allowed tests/a_test.c '#include "ir/node.h"'

expect refused runtime/a.c '#include "ir/node.h"'
expect refused runtime/a.h '#  include <ir/node.h>'
expect refused runtime/a.c '#include "../ir/node.h"'
expect refused runtime/a.c '#include "support/../ir/node.h"'
expect refused codegen/llvm/a.c '#include "lowering/rules.h"'
expect refused include/tenlo/a.h '#include "support/arena.h"'
expect refused examples/a.c '#include "support/vec.h"'
expect refused cli/main.c '#include "bench/baselines/blas.h"'
expect refused bench/a.c '#include "cli/cli.h"'
expect refused tool/a.c '#include "bench/bench.h"'
expect refused tool/a.c '#include "support/vec.h"'
expect refused driver/a.c '#include "tests/common/graphs.h"'
expect refused elsewhere/a.c '#include <stdio.h>'
