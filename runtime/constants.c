/* Gives a new program its constants, and runs its setup.
 *
 * Weights are large, so few copies exist at once: a constant is read in just before its first use,
 * and those that only the setup needs take turns in a block that is freed after it. */
#include "runtime/cuda.h"
#include "runtime/memory.h"
#include "support/vec.h"

#include <string.h>

enum { PIECE_BYTES = 2 << 20 };

typedef struct constant {
    tl_plan_constant given;
    int last_use; /* among the setup launches */
    size_t offset;
    bool is_placed, is_filled;
} constant;

typedef struct loader {
    tl_program *program;
    constant *constants;
    size_t alignment;
    TL_VEC(int) live; /* the constants in the setup's block, by offset */
    size_t setup_bytes;
} loader;

/* The constant that an argument of a setup launch stands for. */
static constant *argument_of(loader *l, int launch, int argument)
{
    return &l->constants[l->program->plan.launches[launch].arguments[argument].which];
}

static int argument_count(const loader *l, int launch)
{
    return l->program->plan.launches[launch].argument_count;
}

static void place_in_first_gap(loader *l, constant *c)
{
    int at = 0;
    for (size_t start = 0;; at++) {
        size_t end = start;
        c->offset = tl_place(&end, c->given.bytes, l->alignment);
        const constant *next = at < l->live.count ? &l->constants[l->live.at[at]] : NULL;
        if (!next || end <= next->offset) {
            l->setup_bytes = end > l->setup_bytes ? end : l->setup_bytes;
            break;
        }
        start = next->offset;
        tl_place(&start, next->given.bytes, l->alignment);
    }
    c->is_placed = true;
    TL_PUSH(&l->program->arena, &l->live, 0);
    memmove(&l->live.at[at + 1], &l->live.at[at], (size_t)(l->live.count - 1 - at) * sizeof(int));
    l->live.at[at] = (int)(c - l->constants);
}

static void vacate(loader *l, int launch)
{
    int kept = 0;
    for (int i = 0; i < l->live.count; i++)
        if (l->constants[l->live.at[i]].last_use > launch)
            l->live.at[kept++] = l->live.at[i];
    l->live.count = kept;
}

static void place_setup_only(loader *l)
{
    int launches = l->program->plan.setup_count;
    for (int i = 0; i < launches; i++)
        for (int k = 0; k < argument_count(l, i); k++)
            argument_of(l, i, k)->last_use = i;
    for (int i = 0; i < launches; i++) {
        for (int k = 0; k < argument_count(l, i); k++) {
            constant *c = argument_of(l, i, k);
            if (c->given.setup_only && !c->is_placed)
                place_in_first_gap(l, c);
        }
        vacate(l, i);
    }
}

/* A large table that runs read as it is, such as that of an embedding, needs no copy on a CPU. */
static bool stays_in_file(const tl_program *program, tl_plan_constant given)
{
    return program->plan.maps_weights && program->plan.device == TL_DEVICE_CPU &&
           !given.setup_only && given.file && given.file->serves_programs &&
           given.bytes >= PIECE_BYTES && (uintptr_t)given.data % tl_dtype_size(TL_F64) == 0;
}

static void *borrow(tl_program *program, constant *c)
{
    TL_PUSH(&program->arena, &program->files, (tl_mapping *)c->given.file);
    tl_mapping_retain((tl_mapping *)c->given.file);
    c->is_filled = true;
    return (void *)c->given.data;
}

static void allocate(loader *l)
{
    tl_program *program = l->program;
    tl_device device = program->plan.device;
    size_t kept_bytes = 0;
    for (int i = 0; i < program->plan.constant_count; i++)
        if (!l->constants[i].given.setup_only && !stays_in_file(program, l->constants[i].given))
            l->constants[i].offset =
                tl_place(&kept_bytes, l->constants[i].given.bytes, l->alignment);
    place_setup_only(l);

    if (kept_bytes)
        tl_raise_if(&program->arena, tl_device_alloc(device, kept_bytes, &program->constant_block));
    if (l->setup_bytes)
        tl_raise_if(&program->arena,
                    tl_device_alloc(device, l->setup_bytes, &program->setup_block));
    program->constants = TL_NEW(&program->arena, void *, program->plan.constant_count);
    for (int i = 0; i < program->plan.constant_count; i++) {
        char *block =
            l->constants[i].given.setup_only ? program->setup_block : program->constant_block;
        if (stays_in_file(program, l->constants[i].given))
            program->constants[i] = borrow(program, &l->constants[i]);
        else if (block)
            program->constants[i] = block + l->constants[i].offset;
    }
}

/* A setup launch may leave padding unwritten, and what lay there must not reach a saved program. */
static void clear(tl_program *program, void *memory, size_t bytes)
{
    if (program->cuda)
        tl_raise_if(&program->arena, tl_cuda_clear(memory, bytes));
    else
        memset(memory, 0, bytes);
}

static void fill(loader *l, constant *c)
{
    if (c->is_filled || !c->given.bytes)
        return;
    c->is_filled = true;
    char *to = l->program->constants[c - l->constants];
    const char *from = c->given.data;
    if (!from) {
        clear(l->program, to, c->given.bytes);
        return;
    }
    for (size_t done = 0, piece; done < c->given.bytes; done += piece) {
        piece = c->given.bytes - done;
        piece = c->given.file && piece > PIECE_BYTES ? PIECE_BYTES : piece;
        tl_raise_if(&l->program->arena,
                    tl_device_copy(l->program->plan.device, to + done, from + done, piece, true));
        if (c->given.file)
            tl_mapping_drop(c->given.file, from + done, piece);
    }
}

static void run_setup(loader *l, const tl_call *call)
{
    tl_program *program = l->program;
    tl_frame *frame;
    tl_raise_if(&program->arena, tl_frame_take(program, NULL, &frame));
    for (int i = 0; i < program->plan.setup_count; i++) {
        for (int k = 0; k < argument_count(l, i); k++)
            fill(l, argument_of(l, i, k));
        if (program->cuda)
            tl_raise_if(&program->arena, tl_cuda_setup(program, call, frame, i));
        else
            tl_raise_if(&program->arena, tl_cpu_launch(program, call, frame, i, i + 1));
    }
    tl_frame_return(frame);
}

void tl_constants_load(tl_program *program, const tl_plan_constant *given, const tl_call *setup)
{
    const tl_plan *plan = &program->plan;
    loader l = {.program = program,
                .constants = TL_NEW(&program->arena, constant, plan->constant_count),
                .alignment = plan->device == TL_DEVICE_CUDA ? TL_GPU_ALIGNMENT : TL_CACHE_LINE};
    for (int i = 0; i < plan->constant_count; i++)
        l.constants[i].given = given[i];
    allocate(&l);

    if (plan->setup_count)
        run_setup(&l, setup);
    tl_device_free(plan->device, program->setup_block);
    program->setup_block = NULL;
    for (int i = 0; i < plan->constant_count; i++)
        if (!given[i].setup_only)
            fill(&l, &l.constants[i]);
}
