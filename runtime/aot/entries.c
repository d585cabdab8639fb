/* The functions of an ahead-of-time library, which driver/aot/header.c declares. Each library gets
 * a copy of this file's object, with its own name in place of "model". */
#include "runtime/aot/library.h"
#include "runtime/program.h"

#include <string.h>

typedef struct model_port {
    const char *name, *dtype;
    int rank;
    int64_t dims[TL_MAX_RANK];
    size_t bytes;
} model_port;

typedef struct model_hooks {
    void *(*allocate)(void *state, int output, const model_port *port);
    int (*should_stop)(void *state);
    void *state;
} model_hooks;

/* These two are in an object that the compiler writes. */
extern const tl_aot_contents model_contents;
extern tl_cpu_kernel *const model_functions[];

static tl_aot_library library = {&model_contents, model_functions,
                                 .lock = PTHREAD_MUTEX_INITIALIZER};

static tl_status be_loaded(void)
{
    return library.program ? TL_OK : tl_aot_load(&library, NULL, 0, true);
}

TL_API int model_load(const char *weights_path, int threads)
{
    return tl_aot_load(&library, weights_path, threads, false);
}

TL_API void model_unload(void)
{
    tl_program_free(atomic_exchange(&library.program, NULL));
}

TL_API int model_run(const void *const *inputs, void *const *outputs)
{
    tl_status status = be_loaded();
    return (int)(status ? status : tl_run(library.program, inputs, outputs));
}

TL_API int model_run_with(const void *const *inputs, void *const *outputs, const int64_t *symbols,
                          void *stream)
{
    tl_status status = be_loaded();
    return (int)(status ? status
                        : tl_run_with(library.program, inputs, outputs,
                                      TL_RUN_OPTIONS(.symbols = symbols, .stream = stream)));
}

static model_port public_port(const tl_port *ours)
{
    model_port port = {ours->name, tl_dtype_name(ours->dtype), ours->rank, .bytes = ours->bytes};
    memcpy(port.dims, ours->dims, sizeof port.dims);
    return port;
}

static void *allocate(void *state, int output, const tl_port *ours)
{
    const model_hooks *hooks = state;
    model_port port = public_port(ours);
    return hooks->allocate(hooks->state, output, &port);
}

static bool should_stop(void *state)
{
    const model_hooks *hooks = state;
    return hooks->should_stop && hooks->should_stop(hooks->state);
}

TL_API int model_run_hooked(const void *const *inputs, void *const *outputs, const int64_t *symbols,
                            void *stream, const model_hooks *hooks)
{
    model_hooks given = hooks ? *hooks : (model_hooks){0};
    tl_status status = be_loaded();
    return (int)(status ? status
                        : tl_run_with(library.program, inputs, outputs,
                                      TL_RUN_OPTIONS(.symbols = symbols, .stream = stream,
                                                     .allocate = given.allocate ? allocate : NULL,
                                                     .should_stop = should_stop, .state = &given)));
}

TL_API int model_wait(void *stream)
{
    tl_status status = be_loaded();
    return (int)(status ? status : tl_device_wait(library.program->plan.device, stream));
}

static int describe(__typeof__(tl_program_input) *ask, int which, const int64_t *symbols,
                    model_port *port)
{
    tl_port ours = {0};
    tl_status status = be_loaded();
    if (!status)
        status = ask(library.program, which, symbols, port ? &ours : NULL);
    if (status || !port)
        return status;
    *port = public_port(&ours);
    return TL_OK;
}

TL_API int model_input(int which, const int64_t *symbols, model_port *port)
{
    return describe(tl_program_input, which, symbols, port);
}

TL_API int model_output(int which, const int64_t *symbols, model_port *port)
{
    return describe(tl_program_output, which, symbols, port);
}

TL_API const char *model_error(void)
{
    return tl_last_error();
}
