#include "driver/back_end.h"

#include "codegen/cuda/emit.h"
#include "driver/cache/cache.h"
#include "driver/nvrtc.h"
#include "driver/plan.h"

static tl_llvm_unit finished_kernels(tl_pipeline *p)
{
    tl_arena *arena = &p->cx->ir.arena;
    const tl_launches *launches = &p->launches;
    tl_node **bodies = TL_NEW(arena, tl_node *, launches->kernels.count);
    const char **names = TL_NEW(arena, const char *, launches->kernels.count);
    int count = 0;
    for (int i = 0; i < launches->kernels.count; i++) {
        if (!tl_has_code(&launches->kernels.at[i]))
            continue;
        bodies[count] = launches->kernels.at[i].body;
        names[count++] = launches->kernels.at[i].name;
    }
    return (tl_llvm_unit){{bodies, count}, names, &p->target, p->options.pool};
}

const char *tl_kernels_as_cuda(tl_pipeline *p)
{
    tl_llvm_unit unit = finished_kernels(p);
    return tl_cuda_source(&p->cx->ir, unit.kernels, unit.names, p->graph.symbols.count);
}

#if TENLO_WITH_LLVM

static void require_llvm(tl_pipeline *p)
{
    (void)p;
}

const char *tl_kernels_as_llvm(tl_pipeline *p, tl_llvm_format format)
{
    tl_llvm_unit unit = finished_kernels(p);
    return tl_llvm_compile(&p->cx->ir, &unit, format).at;
}

static tl_pieces llvm_objects(tl_pipeline *p)
{
    tl_llvm_unit unit = finished_kernels(p);
    return tl_llvm_compile_apart(&p->cx->ir, &unit, p->options.threads);
}

void tl_link_objects(tl_pipeline *p, tl_pieces objects, tl_plan *plan)
{
    tl_arena *arena = &p->cx->ir.arena;
    const char **names = TL_NEW(arena, const char *, plan->kernel_count);
    tl_function **functions = TL_NEW(arena, tl_function *, plan->kernel_count);
    int count = 0;
    for (int i = 0; i < plan->kernel_count; i++)
        if (!plan->kernels[i].collective)
            names[count++] = plan->kernels[i].name;
    plan->code = tl_llvm_load(arena, objects, names, count, functions);
    plan->free_code = tl_llvm_unload;
    for (int i = 0; i < plan->kernel_count; i++)
        if (!plan->kernels[i].collective)
            plan->kernels[i].function = (tl_cpu_kernel *)*functions++;
}

#else

static _Noreturn void require_llvm(tl_pipeline *p)
{
    tl_raise(&p->cx->ir.arena, TL_ERR_UNSUPPORTED,
             "this build of tenlo has no LLVM, so it cannot generate CPU code; "
             "use the reference or the CUDA device");
}

const char *tl_kernels_as_llvm(tl_pipeline *p, tl_llvm_format format)
{
    (void)format;
    require_llvm(p);
}

static tl_pieces llvm_objects(tl_pipeline *p)
{
    require_llvm(p);
}

void tl_link_objects(tl_pipeline *p, tl_pieces objects, tl_plan *plan)
{
    (void)objects;
    (void)plan;
    require_llvm(p);
}

#endif

tl_image tl_make_image(tl_pipeline *p)
{
    tl_arena *arena = &p->cx->ir.arena;
    bool gpu = p->target.is_gpu;
    if (!gpu)
        require_llvm(p);
    tl_image image = {0};
    tl_cache_entry entry = tl_cache_locate(p);
    if (tl_cache_read(&entry, &image))
        return image;

    tl_pipeline_run(p, gpu ? TL_STAGE_CUDA : TL_STAGE_LLVM);
    image.plan = tl_plan_build(p);
    image.plan.device = p->options.device;
    image.plan.arch = p->target.arch;
    image.plan.cpu_features = p->target.needs;
    if (gpu) {
        const char *source = tl_kernels_as_cuda(p);
        image.plan.matrix_uses = tl_matrix_uses(p);
        if (p->is_self_test)
            source = tl_format(arena, "#define TL_SELF_TEST\n%s", source);
        tl_nvrtc_result result = tl_nvrtc_compile(arena, source, p->target.arch);
        TL_PUSH(arena, &image.code, (tl_bytes){result.cubin, result.cubin_bytes});
    } else {
        image.code = llvm_objects(p);
    }
    image.plan.warning = p->warning;
    if (!p->warning) /* so that it is given each time */
        tl_cache_write(&entry, &image);
    return image;
}

tl_image tl_make_trusted_image(tl_pipeline *p, tl_matrix_judge *judge)
{
    tl_pipeline start = *p;
    for (const char *warning = NULL;;) {
        *p = tl_pipeline_copy(&start);
        tl_image image = tl_make_image(p);
        start.warning = p->warning; /* so that it is logged once */
        if (warning)
            image.plan.warning =
                p->warning ? tl_format(&p->cx->ir.arena, "%s; %s", warning, p->warning) : warning;
        warning = judge(&start, image.plan.matrix_uses);
        if (!warning)
            return image;
    }
}
