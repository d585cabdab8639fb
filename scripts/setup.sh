# shellcheck shell=bash
# What scripts/demo, scripts/test and .ci/run share. They source it, and then run from the root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() {
    printf '\n== %s\n' "$*"
}

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# PACKAGE, or PACKAGE:PROGRAM[,PROGRAM...] where any of those programs will do instead.
is_present() {
    local package=${1%%:*} programs='' program
    [[ $1 != *:* ]] || programs=${1#*:}
    for program in ${programs//,/ }; do
        ! command -v "$program" >/dev/null || return 0
    done
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]]
}

install_missing() {
    local wanted missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for wanted; do
        is_present "$wanted" || missing+=("${wanted%%:*}")
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null; then
        say "There is no apt-get here, so going on as if these were present: ${missing[*]}"
        return 0
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null || ! sudo true; then
            die "packages are missing, and installing them takes root or sudo. As root, run:
    apt-get update && apt-get install ${missing[*]}"
        fi
        apt=(sudo "${apt[@]}")
    fi
    say "Installing ${missing[*]}"
    quietly "${apt[@]}" update || echo "Going on with the package lists that are here."
    quietly "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

build_packages=(gcc:cc libc6-dev cmake:cmake ninja-build:ninja
    "llvm-19-dev:llvm-config-22,llvm-config-21,llvm-config-20"
    protobuf-c-compiler:protoc-c libprotobuf-c-dev libjansson-dev libdlpack-dev libxxhash-dev
    libpcre2-dev libopenblas0-pthread libopenmpi-dev:mpicc openmpi-bin:mpirun)
# shellcheck disable=SC2034 # the scripts use it
test_packages=("${build_packages[@]}" g++:g++ libcmocka-dev pkgconf:pkg-config python3:python3
    gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user:qemu-aarch64 bochs bochs-term vgabios)

# NVIDIA's disassembler, which tests/common/sass.c runs. Some toolkits lack it.
install_nvdisasm() {
    local folder=build/nvdisasm
    ! PATH=$folder/nvidia/cu13/bin:${CUDA_HOME:-/usr/local/cuda}/bin:$PATH command -v nvdisasm \
        >/dev/null || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv
    say "Installing nvdisasm"
    python3 -m venv "$folder/venv"
    quietly "$folder/venv/bin/pip" install --target "$folder" nvidia-cuda-nvdisasm==13.2.86
}

# ONNX's node tests, as cases in build/onnx-suite/node. Every preset reads the same ones.
install_onnx_suite() {
    local folder=build/onnx-suite writer=tests/onnx/write_suite.py recipe
    local packages=(onnx==1.24.0 numpy==2.4.6 ml_dtypes==0.7.0 protobuf==7.37.1)
    recipe="${packages[*]} $(cksum <$writer)"
    [[ ! -f $folder/recipe || $(<$folder/recipe) != "$recipe" ]] || return 0
    python3 -c 'import ensurepip' 2>/dev/null || install_missing python3-venv
    say "Writing ONNX's node tests into $folder"
    rm -rf "$folder"
    python3 -m venv "$folder/venv"
    quietly "$folder/venv/bin/pip" install "${packages[@]}"
    quietly "$folder/venv/bin/python" "$writer" "$folder/node"
    echo "$recipe" >"$folder/recipe"
}

# read_arguments ARGUMENT... is for a script that has set $caller and $self, and the array $paths of
# its options that name a path. It makes those absolute, and leaves the other words in $arguments.
# shellcheck disable=SC2004,SC2154 # the script declares them
read_arguments() {
    arguments=()
    while (($#)); do
        if [[ $1 == -h || $1 == --help ]]; then
            sed -n '2,/^caller=/s/^# \?//p' "$self"
            exit
        elif [[ $1 != --* || -z ${paths[${1%%=*}]+set} ]]; then
            arguments+=("$1")
        else
            [[ $1 != *=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
            [[ -n ${2-} ]] || die "$1 needs a value"
            paths[$1]=$(cd "$caller" && realpath -ms -- "$2")
            shift
        fi
        shift
    done
}

# conda_create FOLDER PACKAGE... makes an environment of these packages of conda-forge's.
conda_create() {
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) ||
        die "making the environment $1 takes micromamba, mamba or conda"
    quietly "$conda" create -y -p "$1" --override-channels -c conda-forge "${@:2}"
}

# create_environment FOLDER PACKAGE... installs Python, PyTorch and these from conda-forge.
wheel_python=3.12
create_environment() {
    conda_create "$1" "python=$wheel_python" pytorch-cpu=2.10 "${@:2}"
}

# install_peers FOLDER [PACKAGE...] makes an environment of PyTorch, ONNX Runtime and JAX, if absent.
install_peers() {
    [[ ! -x $1/bin/python ]] || return 0
    say "Installing PyTorch, ONNX Runtime and JAX from conda-forge into $1"
    create_environment "$1" 'onnxruntime=1.24=*cpu*' onnx onnxscript 'jaxlib=0.10=cpu*' jax=0.10 "${@:2}"
}

# install_wheel PEERS [PACKAGE...] builds the release wheel, and installs it with these packages of
# PyPI's in a new environment, $wheel_venv, which also sees those in the environment PEERS.
wheel_venv=$PWD/build/python-tests/venv
install_wheel() {
    local version pip=("$wheel_venv/bin/pip" --disable-pip-version-check)
    version=$("$1/bin/python" -c 'import sysconfig; print(sysconfig.get_python_version())')
    install_missing gcc:cc g++:g++ libc6-dev # with which Inductor and other peers compile
    scripts/build-wheel "$version"
    "$1/bin/python" -m venv --clear --system-site-packages "$wheel_venv"
    quietly "${pip[@]}" install --no-deps --force-reinstall "build/wheel/$version"/dist/*.whl
    (($# == 1)) || quietly "${pip[@]}" install "${@:2}"
}

# commit_tree FOLDER makes a bare repository whose branch main is the working tree.
commit_tree() {
    local git=(git --git-dir "$1" --work-tree .)
    install_missing git:git
    git init -q --bare -b main "$1"
    "${git[@]}" add -A
    "${git[@]}" -c user.name=test -c user.email=test commit -qm "The working tree"
}

# configure PRESET [CMAKE OPTION...] sets up build/PRESET. It forgets which dependencies an earlier
# run found, since more may be installed by now.
configure() {
    # Not by cmake's -U, which would also remove what the preset sets.
    local cache=build/$1/CMakeCache.txt
    [[ ! -f $cache ]] || sed -i -E '/^(\/\/|TENLO_(WITH_.*|BUILD_TESTS|WERROR):)/d' "$cache"
    quietly cmake --preset "$1" "${@:2}"
}

# has PRESET LLVM|CUDA|ONNX|MPI
has() {
    grep -qx "TENLO_WITH_$2:BOOL=ON" "build/$1/CMakeCache.txt"
}
