#!/usr/bin/env bash
# Installs a build, moves it, and uses it as a stranger would.
#
#     install_test.sh BUILD LIBDIR [WRITE_CASES]
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset LD_LIBRARY_PATH

fail() {
    echo "FAIL: $*" >&2
    exit 1
}

cmake --install "$1" --prefix "$work/first" >/dev/null
mv first prefix
lib=$work/prefix/$2
prefix/bin/tenlo --version

readelf -d "$lib/libtenlo.so" | grep -E 'SONAME.*\[libtenlo\.so\.[0-9]+\]' || fail "no soname"
diff <(sed -nE 's/^TL_API [^(]*\b(tl_\w+)\(.*/\1/p' prefix/include/tenlo/*.h | sort) \
    <(nm -D --defined-only --format=just-symbols "$lib/libtenlo.so" | sort) ||
    fail "the shared library exports other symbols than the headers declare"
# Names that start with two underscores are the C compiler's. NVTX's are weak, to be shared.
if nm -g --defined-only "$lib/libtenlo.a" | grep -E '^\w+ [^VW] ' | grep -vE ' (tl_|__)'; then
    fail "the static library defines symbols without the prefix"
fi

export PKG_CONFIG_PATH=$lib/pkgconfig
cp "$here/../../examples/deep_and_wide.c" .
read -ra flags <<<"${CFLAGS:-} $(pkg-config --cflags --libs tenlo)"
"${CC:-cc}" deep_and_wide.c "${flags[@]}" -o deep_and_wide
./deep_and_wide | tail -n 1

read -ra flags <<<"${CFLAGS:-} $(pkg-config --static --cflags --libs tenlo)"
"${CC:-cc}" "$here/host/host.c" "${flags[@]/#-ltenlo/-l:libtenlo.a}" -o static_host
./static_host

cp -r "$here/host" .
[[ -z ${3-} ]] || "$3" . <host/model.txt
cmake -S host -B host/build -DCMAKE_PREFIX_PATH="$work/prefix" -DMODEL="${3:+$work/scale/model.onnx}"
cmake --build host/build
ctest --test-dir host/build --output-on-failure --no-tests=error
