# shellcheck shell=bash
# Open MPI for tests: as root, with more ranks than cores, without spinning, and on this machine alone.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_odls_base_sigkill_timeout=0
export OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_btl_vader_single_copy_mechanism=none
export HWLOC_COMPONENTS=-gl,-opencl
# It leaks, and is not built for the sanitizers.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0
# A rank whose assertion fails must not go on to the next test while the others wait.
export CMOCKA_TEST_ABORT=1

# launch RANKS COMMAND...: each rank gets a stand-in GPU of its own, unless ONE_GPU is set.
launch() {
    # shellcheck disable=SC2016
    timeout 200 "${MPIEXEC:-mpirun}" -np "$1" \
        sh -c 'TENLO_STANDIN_UUID=${ONE_GPU:-$OMPI_COMM_WORLD_RANK} exec "$@"' sh "${@:2}"
}
