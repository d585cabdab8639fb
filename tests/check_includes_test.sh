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

# Two modules may not include each other, from whichever of their files.
expect_modules() {
    local verdict=$1 root found=allowed edge
    shift
    root=$(mktemp -d -p "$scratch")
    mkdir "$root/ir"
    for edge; do
        echo "#include \"ir/${edge#*:}\"" >>"$root/ir/${edge%:*}"
    done
    if ! "$check" "$root" 2>"$scratch/message"; then
        found=refused
        grep -q '^ir/.*:1: .* include each other; see ir/.*:1$' "$scratch/message" ||
            found="refused without both places"
    fi
    if [[ $found != "$verdict" ]]; then
        echo "$*: expected $verdict, but it was $found" >&2
        exit 1
    fi
}

expect_modules allowed a.c:a.h a.c:b.h a.h:b.h b.c:b.h
expect_modules allowed a.c:shared.h b.c:shared.h b.c:a.h
expect_modules refused a.h:b.h b.h:a.h
expect_modules refused a.c:b.h b.h:a.h
expect_modules refused a.c:b.h b.c:a.h
