/* A compiled program as plain tables: all that the runtime is told. Saved programs hold them, so an
 * enumeration may grow only at its end, and the kernels' calling conventions must stay. */
#ifndef TL_RUNTIME_PLAN_H
#define TL_RUNTIME_PLAN_H

#include "runtime/flow.h"
#include "support/bytes.h"
#include "support/mapping.h"

#include <tenlo/collective.h>

/* Sizes may depend on symbols, so they are rows in a table of formulas, which a run evaluates from
 * top to bottom. A tl_size is the number of a row. */
typedef int tl_size;

typedef enum tl_formula_op {
    TL_FORMULA_CONSTANT, /* the value a */
    TL_FORMULA_SYMBOL,   /* symbol number a */
    TL_FORMULA_ADD,      /* this and the rest: of the earlier rows a and b */
    TL_FORMULA_MUL,
    TL_FORMULA_DIV, /* rounds down; a divisor below 1 counts as 1 */
    TL_FORMULA_MOD,
    TL_FORMULA_MIN,
    TL_FORMULA_MAX
} tl_formula_op;

typedef struct tl_formula {
    tl_formula_op op;
    int64_t a, b;
} tl_formula;

/* A size that a run's symbols must not make negative. */
typedef struct tl_plan_requirement {
    tl_size size;
    const char *message;
} tl_plan_requirement;

/* A check on a run's data. Some launch leaves a u64, the fault, which is 0 if the check holds. */
typedef struct tl_plan_check {
    tl_status status;           /* of a run in which it does not */
    const char *before, *after; /* the message, on either side of the fault's value */
    bool is_signed;
} tl_plan_check;

typedef struct tl_plan_port {
    const char *name;
    tl_dtype dtype;
    int rank;
    tl_size dims[TL_MAX_RANK];
    tl_size bytes;
    bool is_strided; /* or else dense and row-major */
    tl_size strides[TL_MAX_RANK];
    bool is_in_place; /* an output that updates an input, or that input */
    int partner;      /* then the number of the other */
    unsigned
        computed_axes; /* of an output: a bit for each that is 0 here, since the run decides it */
} tl_plan_port;

/* Memory that holds the same bytes in every run. */
typedef struct tl_plan_constant {
    size_t bytes;
    const void *data;       /* NULL if a setup launch writes it */
    bool setup_only;        /* no run reads it, so the program need not keep it */
    const tl_mapping *file; /* if the data lies in one */
} tl_plan_constant;

typedef enum tl_home {
    TL_HOME_INPUT,
    TL_HOME_OUTPUT,
    TL_HOME_CONSTANT,
    TL_HOME_WORKSPACE,
    TL_HOME_FAULT
} tl_home;

typedef struct tl_plan_argument {
    tl_home home;
    int which; /* the port, constant or check; in the workspace, the tl_size of the byte offset */
} tl_plan_argument;

/* Runs tasks first to last - 1. `scratch` is the calling thread's own, aligned to 64 bytes. */
typedef void tl_cpu_kernel(void *const *arguments, const int64_t *symbols, int64_t first,
                           int64_t last, void *scratch);

enum {
    TL_GPU_ALIGNMENT = 256, /* of constants and workspace buffers. A port has at least 16. */
    TL_TENSOR_MAP_RANK = 5
};

/* A view of a kernel's argument for TMA, which swizzles tiles by 128 bytes and reads zeros outside
 * the view, even an empty one. Axes are innermost first. */
typedef struct tl_plan_tensor_map {
    int argument;
    tl_dtype dtype;
    int rank;
    tl_size sizes[TL_TENSOR_MAP_RANK];
    tl_size strides[TL_TENSOR_MAP_RANK]; /* in bytes, multiples of 16; strides[0] is not read */
    int box[TL_TENSOR_MAP_RANK];
} tl_plan_tensor_map;

/* Rows of contiguous elements within a kernel's argument. Sizes count elements. */
typedef struct tl_plan_matrix {
    int argument;
    tl_size offset, row_stride, batch_stride;
    bool transposed; /* its rows hold the columns of the operand */
} tl_plan_matrix;

enum { TL_LIBRARY_ALGORITHMS = 8 };

/* d[batch, m, n] = activation(alpha * a[batch, m, k] b[batch, k, n] + beta * c + bias[n]) */
typedef struct tl_plan_product {
    tl_dtype operand_type, result_type;
    tl_size batch, m, n, k;
    tl_plan_matrix a, b, c, d; /* there is no c if beta is 0 */
    int bias;                  /* an argument, or -1 */
    size_t workspace_bytes;    /* in the first argument */
    double alpha, beta;
    bool tf32, relu, gelu;
    int algorithm; /* its place, from 1 to TL_LIBRARY_ALGORITHMS, among cuBLASLt's proposals */
} tl_plan_product;

typedef struct tl_plan_collective {
    tl_collective kind;
    int number;                  /* in the order in which the host built them */
    tl_plan_port source, result; /* without names */
} tl_plan_collective;

/* Does one of a plan's collectives for the interpreter. */
typedef tl_status tl_plan_exchange(const void *state, int which, const void *from, void *to);

/* A CUDA kernel's parameters are its pointers, then the symbols, then its tensor maps. */
typedef struct tl_plan_kernel {
    const char *name;
    tl_cpu_kernel *function; /* CPU only */
    int block_threads;       /* CUDA only */
    size_t local_bytes;      /* scratch per thread, or shared memory per block */
    int tensor_map_count;
    const tl_plan_tensor_map *tensor_maps;
    const tl_plan_product *product; /* if not NULL, the kernel has no code: cuBLASLt does this */
    int collective;      /* if not 0, it has none either: it is the plan's collective - 1 */
    bool awaits_earlier; /* by itself, so it may start before the kernel before it has ended */
} tl_plan_kernel;

typedef struct tl_plan_launch {
    int kernel;
    tl_size tasks;     /* may be zero */
    bool may_be_small; /* On a CPU, the calling thread then runs all the tasks itself, */
    tl_size is_large;  /* unless this is 1. */
    int argument_count;
    const tl_plan_argument *arguments;
    bool has_offset; /* the kernel gets an address inside its last argument, */
    tl_size offset;  /* this many bytes in */
} tl_plan_launch;

/* What a profile says about a launch. */
typedef struct tl_plan_work {
    const char *ops, *code;
    tl_plan_port result;
    tl_size flops, bytes;
    int origin_count;
    const tl_origin *origins;
} tl_plan_work;

typedef struct tl_plan {
    tl_device device;
    int threads;
    tl_thread_pool pool;  /* the host's, or all zero */
    bool maps_weights;    /* the host keeps the files of constants unchanged */
    const char *warning;  /* or NULL */
    unsigned matrix_uses; /* the tensor-core instructions that the driver must have probed */

    int symbol_count, formula_count, requirement_count;
    const char *const *symbols;
    const tl_formula *formulas;
    const tl_plan_requirement *requirements;

    int check_count;
    const tl_plan_check *checks;

    int input_count, output_count, constant_count;
    const tl_plan_port *inputs, *outputs;
    const tl_plan_constant *constants;
    tl_size workspace_bytes;

    /* The first setup_count launches run once, when the program is created. They use constants
     * alone, and no symbol. */
    int kernel_count, launch_count, setup_count;
    tl_plan_kernel *kernels;
    const tl_plan_launch *launches;

    int collective_count;
    const tl_plan_collective *collectives; /* in the order in which they run */

    /* One per launch after the setup, or NULL. Their formulas follow the first formula_count, so
     * that only a profile evaluates them. */
    const tl_plan_work *work;
    int work_formula_count;

    tl_flow flow; /* in place of launches, if it has steps */
    int stage_count;
    struct tl_plan *stages;

    /* What a program keeps so that it can be saved. */
    tl_pieces machine_code; /* object files, or one cubin */
    const char *arch;
    unsigned cpu_features; /* the set of tl_cpu_feature that the code needs */
    int asked_threads;     /* the host's choice, or zero if it left that to the machine */

    /* What stands behind the kernels: JIT memory, a cubin, or an interpreter. */
    void *code;
    void (*free_code)(void *code); /* NULL for a cubin, which is only borrowed while it is loaded */
    /* TL_DEVICE_REFERENCE has no launches, and runs this instead. The faults follow the outputs. */
    tl_status (*interpret)(void *code, const void *const *inputs, void *const *outputs,
                           const int64_t *symbols, tl_plan_exchange *exchange, const void *state);
} tl_plan;

/* Points a plan at copies of its tables. Its `code` and its constants' data stay where they are. */
void tl_plan_copy_tables(tl_arena *arena, tl_plan *plan);

/* Frees the code of a plan that will become no program, its stages' too. */
void tl_plan_free_code(const tl_plan *plan);

/* Copies the plan and its constants, and takes over `code`, even on failure. */
tl_status tl_program_create(const tl_plan *plan, tl_program **program);

/* Refuses a value of tl_options.threads that is out of range. */
tl_status tl_check_threads(int threads);

/* The cores that this process may run on. */
int tl_usable_cores(void);

typedef struct tl_gpu_info {
    char name[256];
    int ordinal, major, minor, multiprocessors;
} tl_gpu_info;

/* The GPU that CUDA programs will use, or why there is none. */
tl_status tl_cuda_identify(tl_gpu_info *gpu);
/* Loads cuBLASLt, or says why it cannot. */
tl_status tl_cublaslt_version(size_t *version);

#endif
