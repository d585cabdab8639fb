/* What lowering knows about a machine. */
#ifndef TL_IR_TARGET_TARGET_H
#define TL_IR_TARGET_TARGET_H

#include "ir/target/costs.h"

#include <tenlo/base.h>

/* A GPU's matrix instructions. Each level has those of the ones before it. */
typedef enum tl_matrix_level {
    TL_MATRIX_NONE,
    TL_MATRIX_WARP,     /* mma.sync */
    TL_MATRIX_WARPGROUP /* wgmma, fed by TMA */
} tl_matrix_level;

typedef enum tl_cpu_family { TL_FAMILY_X86_64, TL_FAMILY_AARCH64 } tl_cpu_family;

typedef struct tl_target {
    const char *arch; /* a CPU's level and any extension after a '+', or NVRTC's name for a GPU */
    tl_cpu_family family;
    unsigned needs; /* the set of tl_cpu_feature that its code may use */
    bool is_gpu;
    bool has_fma;
    bool has_f16_casts;     /* between f16 and f32 */
    bool has_math;          /* exp and its kin are best left to the back end */
    bool has_permutes;      /* of the words in a register, by another */
    bool has_root_estimate; /* of 1 / sqrt(x), to 14 bits, for a whole vector of f32 */
    bool has_async_copies;
    bool has_bf16_rounding;
    bool has_nan_extremes;          /* an f32 minimum and maximum in which NaN wins */
    bool strict, tf32, approximate; /* what the host allows, from tl_options */
    tl_matrix_level matrix;
    int vector_bytes;
    int vector_registers;
    int workers; /* threads, or multiprocessors. Shapes the tasks, never the order of a sum. */
    int warp_threads;
    int64_t l1_bytes, l2_bytes, l3_bytes;
    int64_t shared_bytes; /* per block */
    const tl_costs *costs;
} tl_target;

/* The description of a named architecture; false if there is none. `arch` must outlive it. */
bool tl_target_named(const char *arch, tl_target *target);

/* Whether this machine can run the code for a CPU. */
bool tl_target_runs_here(const tl_target *target);

/* The best of the named CPU architectures that this machine can run, with its cache sizes. */
tl_target tl_target_host(void);

#endif
