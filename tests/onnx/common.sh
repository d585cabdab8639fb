# shellcheck shell=bash
# What the tests of the tenlo program share. Their first arguments are that program and write_cases.
set -euo pipefail
tenlo=$1
write_cases=$2
shift 2

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    echo "FAILED: $*" >&2
    tail -n 40 stdout stderr >&2
    exit 1
}

# cases FOLDER < TEXT
cases() {
    "$write_cases" "$1"
}

# expect STATUS ARGUMENT...: runs tenlo, and keeps what it printed in the files stdout and stderr.
expect() {
    local wanted=$1 status=0
    shift
    "$tenlo" "$@" >stdout 2>stderr || status=$?
    ((status == wanted)) || fail "tenlo $* gave status $status, not $wanted"
    ((status != 0)) || [[ ! -s stderr ]] || fail "tenlo $* succeeded, but wrote to standard error"
}

# holds FILE TEXT
holds() {
    grep -qF -- "$2" "$1" || fail "$1 lacks: $2"
}

# refuses STATUS TEXT ARGUMENT...
refuses() {
    expect "$1" "${@:3}"
    holds stderr "$2"
}
