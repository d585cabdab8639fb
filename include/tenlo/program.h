/* Compiling a context, and running the result. */
#ifndef TENLO_PROGRAM_H
#define TENLO_PROGRAM_H

#include <tenlo/graph.h>
#include <tenlo/host.h>

typedef enum tl_device {
    TL_DEVICE_CPU,
    TL_DEVICE_CUDA,
    TL_DEVICE_REFERENCE /* the interpreter: slow, and in every build */
} tl_device;

/* Zero is the default of every field. Start from TL_OPTIONS, which sets `size` so that later
 * versions can add fields. */
typedef struct tl_options {
    size_t size;
    tl_device device;
    /* That compile and run CPU code, the caller's included. Default: one per core that the calling
     * thread's affinity and the process's cgroups allow. */
    int threads;
    /* "x86-64", "x86-64-v3" (AVX2), "x86-64-v4" (AVX-512), "x86-64-v4+vnni", "sm_80", "sm_90a" and
     * the others of docs/aot.md. Default: this CPU or GPU, and sm_90a for tl_emit. */
    const char *arch;
    /* Rules out the shortcuts that round otherwise than the graph says, such as bf16 dot products.
     * docs/numerics.md lists them. */
    bool strict;
    /* Lets a GPU's tensor cores multiply f32 operands, rounded to 10 bits of fraction. */
    bool tf32;
    /* Lets a schedule, and so the tuner, hand a GPU's matrix products to cuBLASLt. */
    bool library_calls;
    /* Steps in place of the automatic ones, as text like that of TL_STAGE_SCHEDULE; see
     * tenlo/schedule.h. The interpreter has no loops to arrange, and ignores them. */
    const char *schedule;
    /* If it has a `run`, tenlo starts no thread to compile or to run this program, and gives the
     * pool up to `threads` tasks at a time. Its state must outlive the program. */
    tl_thread_pool pool;
    /* Looks for the compiled code on disk, and keeps it there. See docs/cache.md. */
    bool cache;
    const char *cache_folder; /* default: tenlo/programs in the user's cache folder */
    size_t cache_limit;       /* on that folder's entries, in bytes; default: 256 MiB */
    /* Allows faster algorithms that do more than round, such as Winograd's convolutions and
     * products in 16-bit integers, in which zeros become noise and a NaN spreads. It is an error
     * together with `strict`. */
    bool approximate;
    /* Lets a CPU program read large weights in place from a model's files of external data, or
     * those of tl_file_constant, where it would keep a copy. Nothing may then change those files
     * until the program is freed. */
    bool map_weights;
    /* Makes a run fail if an input that tl_onnx_bind made a constant holds another value. It is for
     * a program that will be saved, and run by someone who does not know that value. */
    bool check_bound_inputs;
} tl_options;

#define TL_OPTIONS(...) TL_SIZED(tl_options, __VA_ARGS__)

/* A program outlives its context, never changes, and may run on many threads at once. */
typedef struct tl_program tl_program;

/* options may be NULL. On failure *program is NULL and the context is as it was, so a host can try
 * another device. The compiler's working memory is freed on return. */
TL_API tl_status tl_compile(tl_context *cx, const tl_options *options, tl_program **program);
TL_API void tl_program_free(tl_program *program);
/* Why a program is slower than it might be, such as tensor cores that failed their check; NULL if
 * nothing is amiss. The text lives as long as the program. */
TL_API const char *tl_program_warning(const tl_program *program);

/* Writes a CPU or CUDA program with its weights to one file, which any later release loads. After a
 * failure, a file that was there is as it was. See docs/saving.md. */
TL_API tl_status tl_program_save(const tl_program *program, const char *path);
/* Needs no compiler. The file holds machine code, so trust it as you would a shared library. Of the
 * options, which may be NULL, only threads, pool and map_weights count. On failure *program is
 * NULL. */
TL_API tl_status tl_program_load(const char *path, const tl_options *options, tl_program **program);
/* The same two in memory. Free *bytes with tl_device_free(TL_DEVICE_CPU, pointer). */
TL_API tl_status tl_program_save_bytes(const tl_program *program, void **bytes, size_t *count);
TL_API tl_status tl_program_load_bytes(const void *bytes, size_t count, const tl_options *options,
                                       tl_program **program);

typedef enum tl_stage {
    TL_STAGE_GRAPH,    /* the ops as they were written */
    TL_STAGE_EXPR,     /* each tensor as a function of its indices */
    TL_STAGE_KERNELS,  /* the same, fused */
    TL_STAGE_SCHEDULE, /* the steps chosen for each kernel */
    TL_STAGE_LOOPS,    /* the loop nests that those steps give */
    TL_STAGE_LLVM,
    TL_STAGE_ASM,
    TL_STAGE_CUDA,
    TL_STAGE_PTX,
    TL_STAGE_DOT,    /* the fused kernels and what flows between them, for Graphviz */
    TL_STAGE_TIMINGS /* how long each pass and the back end take */
} tl_stage;

/* Lowers as far as a stage and prints it. Needs no GPU. The text lives as long as the context. */
TL_API tl_status tl_emit(tl_context *cx, const tl_options *options, tl_stage stage,
                         const char **text);

/* The same for what one pass leaves. Passes may change in any version; an unknown name gets a
 * message that lists them. */
TL_API tl_status tl_emit_after(tl_context *cx, const tl_options *options, const char *pass,
                               const char **text);

#define TL_WORKSPACE_ALIGNMENT 256

typedef struct tl_communicator tl_communicator; /* see tenlo/collective.h */

/* An input or output of a program. The name lives as long as the program. */
typedef struct tl_port {
    const char *name;
    tl_dtype dtype;
    int rank;
    int64_t dims[TL_MAX_RANK];    /* -1 for an extent that the run will compute */
    int64_t strides[TL_MAX_RANK]; /* in elements */
    size_t bytes;                 /* from the lowest element to the end of the highest */
} tl_port;

/* Start from TL_RUN_OPTIONS. */
typedef struct tl_run_options {
    size_t size;
    const int64_t *symbols; /* one size per symbol, in the order of tl_program_symbol */
    void *stream;           /* a CUstream or cudaStream_t; NULL is the default stream */
    /* Memory for the intermediate tensors, on the program's device and aligned to
     * TL_WORKSPACE_ALIGNMENT, that nothing else uses until the run has finished. By default the
     * program keeps its own. */
    void *workspace;
    size_t workspace_bytes; /* at least tl_program_workspace_bytes */
    /* For a program with collectives. Every rank of the communicator must then make this run, and
     * all fail if one's call is refused. */
    tl_communicator *communicator;
    /* Is told the shape of each output with a computed extent, and returns memory for it on the
     * program's device, or NULL to fail the run. Such an output's own pointer is not read. */
    void *(*allocate)(void *state, int output, const tl_port *port);
    /* Is asked before each iteration of a loop. True ends the run with TL_ERR_STOPPED. */
    bool (*should_stop)(void *state);
    void *state; /* for those two, which the calling thread calls */
} tl_run_options;

#define TL_RUN_OPTIONS(...) TL_SIZED(tl_run_options, __VA_ARGS__)

/* Takes one pointer per input and per output, each aligned to its element, though on a CPU an
 * input of a program without collectives may lie anywhere. An output must not overlap another
 * output, or an input that it does not update in place. A CUDA program takes device pointers, and
 * returns once the work is queued; TL_ERR_INDEX then comes from the next call that waits for the
 * stream. */
TL_API tl_status tl_run(const tl_program *program, const void *const *inputs, void *const *outputs);
TL_API tl_status tl_run_with(const tl_program *program, const void *const *inputs,
                             void *const *outputs, const tl_run_options *options);

typedef struct tl_named_input {
    const char *name;
    const void *data;
} tl_named_input;

typedef struct tl_named_output {
    const char *name;
    void *data;
} tl_named_output;

/* As tl_run_with, for lists in any order that each end with a NULL name. Each must name all its
 * ports, once. A list that is NULL is empty. */
TL_API tl_status tl_run_named(const tl_program *program, const tl_named_input *inputs,
                              const tl_named_output *outputs, const tl_run_options *options);

TL_API int tl_program_input_count(const tl_program *program);
TL_API int tl_program_output_count(const tl_program *program);
TL_API int tl_program_symbol_count(const tl_program *program);
TL_API int tl_program_thread_count(const tl_program *program);
TL_API tl_device tl_program_device(const tl_program *program);
/* The input that an output updates in place, or -1. */
TL_API int tl_program_updated_input(const tl_program *program, int output);
/* Symbols are in the order of their first tl_symbol call. NULL past the last. */
TL_API const char *tl_program_symbol(const tl_program *program, int which);
/* symbols is as in tl_run_options, and may be NULL for a program that has none. */
TL_API tl_status tl_program_input(const tl_program *program, int which, const int64_t *symbols,
                                  tl_port *port);
TL_API tl_status tl_program_output(const tl_program *program, int which, const int64_t *symbols,
                                   tl_port *port);

/* What is known of a port without the symbols' sizes. The names live as long as the program. */
typedef struct tl_signature {
    const char *name;
    tl_dtype dtype;
    int rank;
    int64_t dims[TL_MAX_RANK];          /* -1 for an extent that depends on symbols or data */
    const char *dim_names[TL_MAX_RANK]; /* the symbol that an extent is, or NULL */
    bool is_strided;                    /* or else dense and row-major */
} tl_signature;

TL_API tl_status tl_program_input_signature(const tl_program *program, int which,
                                            tl_signature *signature);
TL_API tl_status tl_program_output_signature(const tl_program *program, int which,
                                             tl_signature *signature);

/* What a run with these symbols needs as tl_run_options.workspace. */
TL_API tl_status tl_program_workspace_bytes(const tl_program *program, const int64_t *symbols,
                                            size_t *bytes);

/* ---- Profiling ---- */

/* One run of one kernel. The names live as long as the program. */
typedef struct tl_launch_profile {
    const char *kernel; /* as tl_emit names it */
    const char *ops;    /* what was fused into it */
    const char *code; /* what ran: the CPU's architecture; "plain FMA", "cuBLASLt algorithm 1"... */
    tl_port result;
    double flops;   /* floating-point operations as written: a + b * c is two, and exp is one */
    double bytes;   /* read and written, counting each element once */
    double seconds; /* by the host's clock on the CPU, and by events on a GPU */
} tl_launch_profile;

/* The launches in one run. A program for TL_DEVICE_REFERENCE has none. One in a loop or a branch
 * counts once, and its profile has the sum over the times that it ran. */
TL_API int tl_program_launch_count(const tl_program *program);
/* What a launch computes. Number 0 has the most work, and the rest were fused with it. NULL past
 * the last. It lives as long as the program. */
TL_API const tl_origin *tl_program_launch_origin(const tl_program *program, int launch, int which);
/* Runs as tl_run_with does, waits for the kernels, and fills one entry per launch, in order. */
TL_API tl_status tl_profile(const tl_program *program, const void *const *inputs,
                            void *const *outputs, const tl_run_options *options,
                            tl_launch_profile *launches);

/* ---- Devices. For CUDA these spare a host from linking the driver itself. ---- */

/* Writes one line about the device, or returns why it cannot be used. */
TL_API tl_status tl_device_describe(tl_device device, char *text, size_t capacity);

TL_API tl_status tl_device_alloc(tl_device device, size_t bytes, void **memory);
TL_API void tl_device_free(tl_device device, void *memory);
/* Both copies wait for the default stream's earlier work, and are complete on return. */
TL_API tl_status tl_device_write(tl_device device, void *memory, const void *host, size_t bytes);
TL_API tl_status tl_device_read(tl_device device, void *host, const void *memory, size_t bytes);
/* Waits for the work queued on a stream. This and the two copies report, once, a run that they
 * have waited for and that met an index out of range. */
TL_API tl_status tl_device_wait(tl_device device, void *stream);

#endif
