#include "driver/cache/key.h"

#if TENLO_WITH_XXHASH

#include "codegen/llvm/jit.h"
#include "driver/cache/build_id.h"
#include "driver/nvrtc.h"
#include "ir/core/build.h"
#include "ir/core/walk.h"
#include "support/fields.h"

#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Weights pass through memory this much at a time. */
enum { PIECE_BYTES = 2 << 20 };

typedef struct hasher {
    XXH3_state_t state;
    tl_ir *ir;
    tl_nodes constants;
} hasher;

static void add_number(hasher *h, int64_t value)
{
    XXH3_128bits_update(&h->state, &value, sizeof value);
}

static void add_text(hasher *h, const char *text)
{
    add_number(h, text ? (int64_t)strlen(text) : -1);
    if (text)
        XXH3_128bits_update(&h->state, text, strlen(text));
}

static void add_texts(hasher *h, const char *const *texts, int count)
{
    for (int i = 0; i < count; i++)
        add_text(h, texts[i]);
}

/* Any pass may look at a constant's elements, so they all count. */
static void add_constant(hasher *h, tl_node *constant)
{
    const tl_constant_data *data = constant->data;
    const char *bytes = data->bytes;
    size_t size = tl_constant_bytes(constant);
    add_text(h, data->name);
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done < PIECE_BYTES ? size - done : PIECE_BYTES;
        XXH3_128bits_update(&h->state, bytes + done, piece);
        if (data->file)
            tl_mapping_drop(data->file, bytes + done, piece);
    }
    TL_PUSH(&h->ir->arena, &h->constants, constant);
}

static void add_nodes(hasher *h, tl_node *root)
{
    TL_KNOWS_FIELDS(tl_head, 0, 0, 0, 0, 0);
    tl_nodes order = tl_ir_postorder(h->ir, root, NULL, NULL);
    tl_map positions = {0};
    add_number(h, order.count);
    for (int i = 0; i < order.count; i++) {
        tl_node *node = order.at[i];
        tl_map_put_int(&h->ir->arena, &positions, node, i);
        int64_t head[] = {node->op, node->type, node->kind, node->arg, node->count};
        XXH3_128bits_update(&h->state, head, sizeof head);
        TL_EACH(source, tl_sources(node))
            add_number(h, tl_map_get_int(&positions, source));
        if (node->op == TL_IR_CONSTANT)
            add_constant(h, node);
        else
            add_text(h, node->data);
        const tl_origin *origin = tl_origin_of(h->ir, node); /* which a profile shows */
        add_text(h, origin ? origin->name : NULL);
        add_text(h, origin ? origin->kind : NULL);
    }
    tl_map_release(&h->ir->arena, &positions);
    TL_VEC_RELEASE(&h->ir->arena, &order);
}

static void add_strides(hasher *h, const tl_strided_port *port)
{
    TL_KNOWS_FIELDS(tl_strided_port, 0, 0, {0}, {0});
    add_number(h, port->is_output);
    add_number(h, port->which);
    add_nodes(h, tl_ir_tuple(h->ir, port->strides));
}

static void add_check(hasher *h, const tl_check *check)
{
    TL_KNOWS_FIELDS(tl_check, 0, 0, 0, 0, 0, 0);
    add_number(h, check->status);
    add_text(h, check->before);
    add_text(h, check->after);
    add_number(h, check->is_signed);
    add_number(h, check->is_for_libraries);
}

static void add_graph(hasher *h, const tl_context *cx)
{
    TL_KNOWS_FIELDS(tl_graph, {0}, {0}, {0}, 0, {0}, 0, 0, 0, 0, 0);
    tl_graph graph = tl_context_graph(cx);
    tl_ir *ir = h->ir;
    tl_nodes faults = {0};
    for (int i = 0; i < cx->checks.count; i++) {
        TL_PUSH(&ir->arena, &faults, cx->checks.at[i].fault);
        add_check(h, &cx->checks.at[i]);
    }
    tl_list roots =
        TL_LIST(tl_ir_tuple(ir, graph.symbols), tl_ir_tuple(ir, graph.inputs),
                tl_ir_tuple(ir, graph.outputs), tl_ir_tuple(ir, graph.requirements),
                tl_ir_tuple(ir, TL_ITEMS(cx->definitions)), tl_ir_tuple(ir, TL_ITEMS(faults)));
    add_nodes(h, tl_ir_tuple(ir, roots));
    add_texts(h, graph.output_names, graph.outputs.count);
    add_texts(h, graph.requirement_messages, graph.requirements.count);
    for (int i = 0; i < graph.strided_count; i++)
        add_strides(h, &graph.strided[i]);
    add_number(h, graph.alias_count);
    for (int i = 0; i < graph.alias_count; i++) {
        add_number(h, graph.aliases[i].output);
        add_number(h, graph.aliases[i].input);
    }
}

/* The threads and the architecture count through the target, and check_bound_inputs through the
 * pipeline. The pool, map_weights and the cache's own settings shape nothing. */
static void add_options(hasher *h, const tl_options *options)
{
    TL_KNOWS_FIELDS(tl_options, 0, 0, 0, 0, 0, 0, 0, 0, {0}, 0, 0, 0, 0, 0, 0);
    add_number(h, options->device);
    add_number(h, options->strict);
    add_number(h, options->approximate);
    add_number(h, options->tf32);
    add_number(h, options->library_calls);
    add_text(h, options->schedule);
}

/* The other fields follow from these and from the options. */
static void add_target(hasher *h, const tl_target *target)
{
    add_text(h, target->arch);
    add_number(h, target->needs);
    add_number(h, target->matrix);
    add_number(h, target->workers);
    add_number(h, target->l1_bytes);
    add_number(h, target->l2_bytes);
    add_number(h, target->l3_bytes);
}

/* False if one of them cannot be told from another build. */
static bool add_compilers(hasher *h, bool for_gpu)
{
    tl_arena *arena = &h->ir->arena;
    tl_function *back_end = for_gpu ? tl_nvrtc_landmark(arena) : NULL;
#if TENLO_WITH_LLVM
    back_end = for_gpu ? back_end : tl_llvm_landmark();
#endif
    const char *ids[] = {tl_build_id(arena, (tl_function *)add_compilers),
                         tl_build_id(arena, back_end)};
    add_texts(h, ids, TL_COUNT(ids));
    return ids[0] && ids[1];
}

tl_cache_key tl_cache_key_of(const tl_pipeline *pipeline)
{
    hasher h = {.ir = &pipeline->cx->ir};
    XXH3_128bits_reset(&h.state);
    if (!add_compilers(&h, pipeline->target.is_gpu))
        return (tl_cache_key){0};
    add_options(&h, &pipeline->options);
    add_target(&h, &pipeline->target);
    add_number(&h, pipeline->is_self_test);
    add_number(&h, pipeline->checks_bound_inputs && pipeline->cx->checks.count);
    add_graph(&h, pipeline->cx);
    XXH128_hash_t hash = XXH3_128bits_digest(&h.state);
    return (tl_cache_key){
        tl_format(&h.ir->arena, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64), h.constants};
}

#else

tl_cache_key tl_cache_key_of(const tl_pipeline *pipeline)
{
    (void)pipeline;
    return (tl_cache_key){0};
}

#endif
