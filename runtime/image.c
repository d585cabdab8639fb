/* One function per structure serves for both writing and reading, so the two cannot disagree.
 *
 * Saved programs hold images, so every version from OLDEST_VERSION on must stay readable. To add a
 * field, raise VERSION and put the field under `if (c->version >= ...)`. Older images leave it
 * zero. Raise it too for a new enumerator, so that earlier releases refuse what they cannot run.
 * Numbers have no sign here, so a signed field must keep its width. */
#include "runtime/image.h"

#include "support/cpu.h"
#include "support/fields.h"

#include <string.h>

enum { OLDEST_VERSION = 6, VERSION = 6 };

/* What stored images take for granted, besides the public headers. */
_Static_assert(TL_FORMULA_MAX == 7 && TL_HOME_FAULT == 4 && TL_FLOW_BRANCH == 3 && TL_NO_SLOT == -1,
               "an enumeration may grow only at its end");
_Static_assert(TL_CPU_X86_V3 == 1 && TL_CPU_X86_V4 == 2 && TL_CPU_X86_BF16 == 4 &&
                   TL_CPU_X86_VNNI == 8 && TL_CPU_X86_AVX_VNNI == 16 && TL_CPU_ARM_DOT == 32,
               "a feature keeps its bit");
_Static_assert(TL_TENSOR_MAP_RANK == 5, "an array is stored without its length");

typedef struct codec {
    tl_arena *arena;
    bool reads; /* if not, nothing that it is given changes */
    int version;
    tl_buffer written;
    tl_bytes unread;
} codec;

/* ---- Fields ---- */

static void raw(codec *c, void *data, size_t count)
{
    if (!c->reads) {
        tl_buffer_add(&c->written, data, count);
        return;
    }
    if (count > c->unread.count)
        tl_raise(c->arena, TL_ERR_FILE, "a stored program is cut short");
    memcpy(data, c->unread.at, count);
    c->unread = (tl_bytes){c->unread.at + count, c->unread.count - count};
}

/* Any scalar, seven bits to a byte, of which the top bit says that more follow. */
static void number(codec *c, void *field, size_t size)
{
    uint64_t given = 0, found = 0;
    memcpy(&given, field, size);
    unsigned char byte = 0x80;
    for (int shift = 0; shift < 64 && byte & 0x80; shift += 7) {
        byte = (given >> shift & 0x7f) | (given >> shift > 0x7f ? 0x80 : 0);
        raw(c, &byte, 1);
        found |= (uint64_t)(byte & 0x7f) << shift;
    }
    if (c->reads)
        memcpy(field, &found, size);
}

#define NUMBER(c, field) number(c, &(field), sizeof(field))
#define NUMBERS(c, array)                                                                          \
    for (int i = 0; i < TL_COUNT(array); i++)                                                      \
    NUMBER(c, (array)[i])

/* The target of a pointer field, which reading allocates with a zero byte after it. NULL stays
 * NULL. */
static char *target(codec *c, void *field, size_t bytes)
{
    char *pointer;
    memcpy(&pointer, field, sizeof pointer);
    unsigned char exists = pointer != NULL;
    NUMBER(c, exists);
    if (c->reads) {
        pointer = exists ? tl_alloc(c->arena, bytes + 1, 1) : NULL;
        memcpy(field, &pointer, sizeof pointer);
    }
    return pointer;
}

static void data(codec *c, void *field, size_t bytes)
{
    char *at = target(c, field, bytes);
    if (at)
        raw(c, at, bytes);
}

static void text(codec *c, void *field)
{
    size_t length = *(const char **)field ? strlen(*(const char **)field) : 0;
    NUMBER(c, length);
    data(c, field, length);
}

static void rows(codec *c, void *field, int64_t count, size_t size, void (*row)(codec *, void *))
{
    if (count < 0 || count > INT32_MAX)
        tl_raise(c->arena, TL_ERR_FILE, "a stored program is damaged");
    char *at = target(c, field, (size_t)count * size);
    for (int i = 0; at && i < count; i++)
        row(c, at + (size_t)i * size);
}

#define ROWS(c, field, count, row) rows(c, &(field), count, sizeof *(field), row)

/* ---- The structures of runtime/plan.h ---- */

static void formula(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_formula, 0, 0, 0);
    tl_formula *f = row;
    NUMBER(c, f->op);
    NUMBER(c, f->a);
    NUMBER(c, f->b);
}

static void requirement(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_requirement, 0, 0);
    tl_plan_requirement *r = row;
    NUMBER(c, r->size);
    text(c, &r->message);
}

static void check(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_check, 0, 0, 0, 0);
    tl_plan_check *k = row;
    NUMBER(c, k->status);
    text(c, &k->before);
    text(c, &k->after);
    NUMBER(c, k->is_signed);
}

static void port(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_port, 0, 0, 0, {0}, 0, 0, {0}, 0, 0, 0);
    tl_plan_port *p = row;
    text(c, &p->name);
    NUMBER(c, p->dtype);
    NUMBER(c, p->rank);
    NUMBERS(c, p->dims);
    NUMBER(c, p->bytes);
    NUMBER(c, p->is_strided);
    NUMBERS(c, p->strides);
    NUMBER(c, p->is_in_place);
    NUMBER(c, p->partner);
    NUMBER(c, p->computed_axes);
}

/* Its data is the image's business. */
static void constant(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_constant, 0, 0, 0, 0);
    tl_plan_constant *k = row;
    NUMBER(c, k->bytes);
    NUMBER(c, k->setup_only);
}

static void argument(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_argument, 0, 0);
    tl_plan_argument *a = row;
    NUMBER(c, a->home);
    NUMBER(c, a->which);
}

static void tensor_map(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_tensor_map, 0, 0, 0, {0}, {0}, {0});
    tl_plan_tensor_map *m = row;
    NUMBER(c, m->argument);
    NUMBER(c, m->dtype);
    NUMBER(c, m->rank);
    NUMBERS(c, m->sizes);
    NUMBERS(c, m->strides);
    NUMBERS(c, m->box);
}

static void matrix(codec *c, tl_plan_matrix *m)
{
    TL_KNOWS_FIELDS(tl_plan_matrix, 0, 0, 0, 0, 0);
    NUMBER(c, m->argument);
    NUMBER(c, m->offset);
    NUMBER(c, m->row_stride);
    NUMBER(c, m->batch_stride);
    NUMBER(c, m->transposed);
}

static void product(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_product, 0, 0, 0, 0, 0, 0, {0}, {0}, {0}, {0}, 0, 0, 0, 0, 0, 0, 0, 0);
    tl_plan_product *p = row;
    NUMBER(c, p->operand_type);
    NUMBER(c, p->result_type);
    NUMBER(c, p->batch);
    NUMBER(c, p->m);
    NUMBER(c, p->n);
    NUMBER(c, p->k);
    matrix(c, &p->a);
    matrix(c, &p->b);
    matrix(c, &p->c);
    matrix(c, &p->d);
    NUMBER(c, p->bias);
    NUMBER(c, p->workspace_bytes);
    NUMBER(c, p->alpha);
    NUMBER(c, p->beta);
    NUMBER(c, p->tf32);
    NUMBER(c, p->relu);
    NUMBER(c, p->gelu);
    NUMBER(c, p->algorithm);
}

static void collective(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_collective, 0, 0, {0}, {0});
    tl_plan_collective *k = row;
    NUMBER(c, k->kind);
    NUMBER(c, k->number);
    port(c, &k->source);
    port(c, &k->result);
}

static void kernel(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_kernel, 0, 0, 0, 0, 0, 0, 0, 0, 0);
    tl_plan_kernel *k = row;
    text(c, &k->name);
    NUMBER(c, k->block_threads);
    NUMBER(c, k->local_bytes);
    NUMBER(c, k->tensor_map_count);
    ROWS(c, k->tensor_maps, k->tensor_map_count, tensor_map);
    ROWS(c, k->product, 1, product);
    NUMBER(c, k->collective);
    NUMBER(c, k->awaits_earlier);
}

static void launch(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_launch, 0, 0, 0, 0, 0, 0, 0, 0);
    tl_plan_launch *l = row;
    NUMBER(c, l->kernel);
    NUMBER(c, l->tasks);
    NUMBER(c, l->argument_count);
    ROWS(c, l->arguments, l->argument_count, argument);
    NUMBER(c, l->may_be_small);
    NUMBER(c, l->is_large);
    NUMBER(c, l->has_offset);
    NUMBER(c, l->offset);
}

static void origin(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_origin, 0, 0);
    tl_origin *o = row;
    text(c, &o->name);
    text(c, &o->kind);
}

static void work(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_plan_work, 0, 0, {0}, 0, 0, 0, 0);
    tl_plan_work *w = row;
    text(c, &w->ops);
    text(c, &w->code);
    port(c, &w->result);
    NUMBER(c, w->flops);
    NUMBER(c, w->bytes);
    NUMBER(c, w->origin_count);
    ROWS(c, w->origins, w->origin_count, origin);
}

static void integer(codec *c, void *row)
{
    NUMBER(c, *(int *)row);
}

static void step(codec *c, void *row)
{
    TL_KNOWS_FIELDS(tl_flow_step, 0, 0, 0, 0, {0}, {0}, {0}, 0, 0);
    tl_flow_step *s = row;
    NUMBER(c, s->op);
    int *const fields[] = {&s->operand,    &s->symbol,   &s->condition, &s->from.first,
                           &s->from.count, &s->to.first, &s->to.count,  &s->with.first,
                           &s->with.count, &s->middle,   &s->end};
    for (int i = 0; i < TL_COUNT(fields); i++)
        integer(c, fields[i]);
}

static void flow(codec *c, tl_flow *f)
{
    TL_KNOWS_FIELDS(tl_flow, 0, 0, 0, 0, 0, 0);
    NUMBER(c, f->slot_count);
    NUMBER(c, f->symbol_count);
    NUMBER(c, f->step_count);
    ROWS(c, f->steps, f->step_count, step);
    NUMBER(c, f->number_count);
    ROWS(c, f->numbers, f->number_count, integer);
}

/* Its stages are the image's business. */
static void plan(codec *c, tl_plan *p)
{
    TL_KNOWS_FIELDS(tl_plan, 0, 0, {0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                    0, 0, 0, 0, 0, 0, 0, {0}, 0, 0, {0}, 0, 0, 0, 0, 0, 0);
    NUMBER(c, p->device);
    text(c, &p->arch);
    NUMBER(c, p->cpu_features);
    NUMBER(c, p->asked_threads);
    text(c, &p->warning);
    NUMBER(c, p->matrix_uses);
    NUMBER(c, p->symbol_count);
    ROWS(c, p->symbols, p->symbol_count, text);
    NUMBER(c, p->formula_count);
    NUMBER(c, p->work_formula_count);
    ROWS(c, p->formulas, (int64_t)p->formula_count + p->work_formula_count, formula);
    NUMBER(c, p->requirement_count);
    ROWS(c, p->requirements, p->requirement_count, requirement);
    NUMBER(c, p->check_count);
    ROWS(c, p->checks, p->check_count, check);

    NUMBER(c, p->input_count);
    ROWS(c, p->inputs, p->input_count, port);
    NUMBER(c, p->output_count);
    ROWS(c, p->outputs, p->output_count, port);
    NUMBER(c, p->constant_count);
    ROWS(c, p->constants, p->constant_count, constant);
    NUMBER(c, p->workspace_bytes);

    NUMBER(c, p->kernel_count);
    ROWS(c, p->kernels, p->kernel_count, kernel);
    NUMBER(c, p->launch_count);
    NUMBER(c, p->setup_count);
    ROWS(c, p->launches, p->launch_count, launch);
    NUMBER(c, p->collective_count);
    ROWS(c, p->collectives, p->collective_count, collective);
    ROWS(c, p->work, (int64_t)p->launch_count - p->setup_count, work);
    flow(c, &p->flow);
    NUMBER(c, p->stage_count);
}

/* ---- Images ---- */

static void piece(codec *c, void *row)
{
    tl_bytes *bytes = row;
    NUMBER(c, bytes->count);
    data(c, &bytes->at, bytes->count);
}

static void place(codec *c, void *row)
{
    NUMBER(c, *(uint64_t *)row);
}

static void whole(codec *c, void *row)
{
    tl_image *image = row;
    c->version = VERSION;
    NUMBER(c, c->version);
    if (c->version < OLDEST_VERSION || c->version > VERSION)
        tl_raise(c->arena, TL_ERR_UNSUPPORTED,
                 "its tables have version %d, and this release, " TL_VERSION ", reads up to %d",
                 c->version, VERSION);
    plan(c, &image->plan);
    NUMBER(c, image->code.count);
    ROWS(c, image->code.at, image->code.count, piece);
    ROWS(c, image->places, image->plan.constant_count, place);
    tl_plan_constant *constants = (tl_plan_constant *)image->plan.constants;
    if (image->plan.constant_count && (!constants || !image->places))
        tl_raise(c->arena, TL_ERR_FILE, "a stored program is damaged");
    for (int i = 0; i < image->plan.constant_count; i++)
        if (!image->places[i])
            data(c, &constants[i].data, constants[i].bytes);
    ROWS(c, image->stages, image->plan.stage_count, whole);
}

tl_bytes tl_image_write(tl_arena *arena, const tl_image *image)
{
    codec c = {arena, .written = {.arena = arena}};
    whole(&c, (tl_image *)image);
    return TL_BYTES_OF(c.written);
}

tl_image tl_image_read(tl_arena *arena, tl_bytes stored)
{
    tl_image image = {0};
    whole(&(codec){arena, .reads = true, .unread = stored}, &image);
    image.code.capacity = image.code.count;
    return image;
}
