#!/usr/bin/env bash
# table_test.sh OPERATOR_TABLE [--rewrite]: docs/onnx.md holds the importer's table of operators, and
# a case of the texts here uses each. With --rewrite, it brings the docs up to date first.
set -euo pipefail
here=$(dirname "$0")
docs=$here/../../docs/onnx.md
table=$("$1")

with_table() {
    awk -v table="$table" '/^\| Kind \| Operators \|/ { print table; inside = found = 1 }
                           !/^\|/ { inside = 0 }
                           !inside
                           END { exit !found }' "$docs"
}

fresh=$(with_table)
[[ ${2:-} != --rewrite ]] || echo "$fresh" >"$docs"
if ! diff "$docs" - <<<"$fresh"; then
    echo "FAILED: the table in docs/onnx.md is stale; run $0 $1 --rewrite" >&2
    exit 1
fi

status=0
for operator in $(tail -n +3 <<<"$table" | cut -d'|' -f3 | grep -o '[A-Z]\w*'); do
    if ! grep -qE "= (\S+:)?$operator( |$)" --exclude=refusals.txt "$here"/*.txt; then
        echo "FAILED: no case in tests/onnx uses $operator" >&2
        status=1
    fi
done
exit $status
