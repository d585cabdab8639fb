/* Stored schedules hold these numbers, so they depend on the names of ops and types, and not on the
 * order of any table. */
#include "lowering/schedule/fingerprint.h"

#include "ir/core/walk.h"

#include <inttypes.h>

static uint64_t stir(uint64_t hash, uint64_t word)
{
    hash = (hash + word + 1) * 0xD6E8FEB86659FD93u;
    return hash ^ hash >> 29;
}

static uint64_t stir_text(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = stir(hash, (unsigned char)*text);
    return hash;
}

static uint64_t hash_of_source(const tl_map *hashes, const tl_node *node, int which)
{
    return *(const uint64_t *)tl_map_get(hashes, node->src[which]);
}

/* These keep their operands in order of creation, which depends on what else a context holds. */
static bool is_unordered(const tl_node *node)
{
    return node->op == TL_IR_SUM || node->op == TL_IR_PRODUCT ||
           (node->type == TL_INDEX && (node->op == TL_IR_MIN || node->op == TL_IR_MAX));
}

static uint64_t hash_of(const tl_map *hashes, const tl_node *node)
{
    if (node->op == TL_IR_MUL && node->kind == TL_MUL_CANCELS)
        return hash_of_source(hashes, node, 0);
    uint64_t hash = stir_text(stir_text(0, tl_op_table[node->op].name), tl_type_name(node->type));
    hash =
        stir(stir(hash, node->op == TL_IR_SYMBOL ? 0 : (uint64_t)node->kind), (uint64_t)node->arg);
    uint64_t sources = 0;
    for (int i = 0; i < node->count; i++) {
        uint64_t source = hash_of_source(hashes, node, i);
        if (node->op == TL_IR_SUM) /* a scale and its term */
            source = stir(stir(0, source), hash_of_source(hashes, node, ++i));
        sources = is_unordered(node) ? sources + source : stir(sources, source);
    }
    return stir(hash, sources);
}

const char *tl_fingerprint(const tl_schedule *s)
{
    tl_arena *arena = &s->ir->arena;
    tl_nodes nodes = tl_ir_postorder(s->ir, s->start, NULL, NULL);
    uint64_t *values = TL_NEW(arena, uint64_t, nodes.count);
    tl_map hashes = {0};
    for (int i = 0; i < nodes.count; i++) {
        values[i] = hash_of(&hashes, nodes.at[i]);
        tl_map_put(arena, &hashes, nodes.at[i], &values[i]);
    }
    tl_map_release(arena, &hashes);
    return tl_format(arena, "%016" PRIx64, values[nodes.count - 1]);
}

const char *tl_digest(tl_arena *arena, const char *text)
{
    return tl_format(arena, "%016" PRIx64, stir_text(0, text));
}
