/* Input just within each limit is taken, and input past it is refused, in a process that has 2 GB.
 * The CPU time of each refusal is printed, but not judged. */
#include "support/limits.h"
#include "tests/host/common.h"

#include <tenlo/onnx.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static tl_tensor *vector(tl_context *cx)
{
    return tl_input(cx, "x", TL_F32, TL_SHAPE(2));
}

static tl_extent numbered_symbol(tl_context *cx, int which)
{
    char name[16];
    snprintf(name, sizeof name, "s%d", which);
    return tl_symbol(cx, name);
}

static void axes(tl_context *cx, int count)
{
    tl_tensor *x = vector(cx);
    for (int i = 1; x && i < count; i++)
        x = tl_unsqueeze(cx, x, 0);
}

static void bytes(tl_context *cx, int log2)
{
    tl_input(cx, "x", TL_F32, TL_SHAPE(1 << 20, (int64_t)1 << (log2 - 22)));
}

static void ops(tl_context *cx, int count)
{
    tl_tensor *x = vector(cx);
    for (int i = 1; i < count; i++)
        x = tl_exp(cx, x);
}

static void symbols(tl_context *cx, int count)
{
    for (int i = 0; i < count; i++)
        numbered_symbol(cx, i);
}

static void einsum_operands(tl_context *cx, int count)
{
    tl_tensor *x = vector(cx), *operands[TL_MOST_EINSUM_OPERANDS + 1];
    char equation[2 * TL_MOST_EINSUM_OPERANDS + 2], *end = equation;
    for (int i = 0; i < count; i++) {
        operands[i] = x;
        end = stpcpy(end, i ? ",i" : "i");
    }
    tl_einsum(cx, equation, (tl_list){operands, count});
}

static void free_indices(tl_context *cx, int count)
{
    tl_tensor *sum = tl_int(cx, 0);
    for (int i = 0; i < count; i++)
        sum = tl_add(cx, sum, tl_index(cx, "i", 2));
}

static void folded_indices(tl_context *cx, int count)
{
    tl_tensor *indices[TL_MOST_INDICES + 1];
    for (int i = 0; i < count; i++)
        indices[i] = tl_index(cx, "i", 1);
    tl_fold(cx, TL_SUM, (tl_list){indices, count}, tl_float(cx, 1));
}

static void nested_folds(tl_context *cx, int depth)
{
    tl_tensor *x = vector(cx), *outer = tl_index(cx, "i", 2), *sum = tl_float(cx, 1);
    for (int i = 0; i < depth; i++) {
        tl_tensor *k = tl_index(cx, "k", 2), *place = tl_add(cx, outer, k);
        sum = tl_fold(cx, TL_SUM, TL_LIST(k), tl_mul(cx, sum, tl_at(cx, x, TL_LIST(place))));
    }
}

static void nested_scalars(tl_context *cx, int depth)
{
    tl_tensor *x = tl_at(cx, vector(cx), TL_LIST(tl_int(cx, 0)));
    for (int i = 1; i < depth; i++)
        x = tl_exp(cx, x);
}

static void nested_extents(tl_context *cx, int depth)
{
    tl_tensor *size = tl_extent_value(cx, tl_symbol(cx, "n"));
    for (int i = 0; i < depth; i++)
        size = (i % 2 ? tl_minimum : tl_maximum)(cx, size,
                                                 tl_extent_value(cx, numbered_symbol(cx, i)));
    tl_input(cx, "x", TL_F32, TL_SHAPE(tl_as_extent(cx, size)));
}

/* Each factor doubles the terms. */
static void sums_multiplied(tl_context *cx, int count)
{
    tl_tensor *product = tl_int(cx, 1);
    for (int i = 0; i < count; i++)
        product = tl_mul(cx, product,
                         tl_add(cx, tl_extent_value(cx, numbered_symbol(cx, 2 * i)),
                                tl_extent_value(cx, numbered_symbol(cx, 2 * i + 1))));
}

static void squarings(tl_context *cx, int count)
{
    tl_tensor *power = tl_extent_value(cx, tl_symbol(cx, "n"));
    for (int i = 0; i < count; i++)
        power = tl_mul(cx, power, power);
}

typedef struct limit {
    void (*build)(tl_context *cx, int size);
    int most;
    const char *words;
} limit;

static void cap_memory(void)
{
    if (!SANITIZED)
        setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)2 << 30, (rlim_t)2 << 30});
}

static tl_status build(const limit *l, int size)
{
    tl_context *cx = tl_context_create();
    l->build(cx, size);
    tl_status status = tl_context_status(cx);
    tl_context_free(cx);
    return status;
}

static bool was_refused(tl_status status, const char *words)
{
    print_message("%.2f s: %.160s\n", (double)clock() / CLOCKS_PER_SEC,
                  status ? tl_last_error() : "taken");
    return status != TL_OK && status != TL_ERR_MEMORY && strstr(tl_last_error(), words);
}

static bool holds(void *given)
{
    const limit *l = given;
    cap_memory();
    if (!was_refused(build(l, l->most + 1), l->words))
        return false;
    tl_status within = build(l, l->most);
    if (within)
        print_message("but at the limit: %s\n", tl_last_error());
    return within == TL_OK;
}

static void graphs_are_taken_up_to_each_limit_and_no_further(void **state)
{
    (void)state;
    limit limits[] = {
        {axes, TL_MAX_RANK, "more than the 16"},
        {bytes, 48, "at most 2^48 bytes"},
        {ops, TL_MOST_OPS, "more than 500000 ops"},
        {symbols, TL_MOST_SYMBOLS, "limit of 4096 symbols"},
        {einsum_operands, TL_MOST_EINSUM_OPERANDS, "65 operands"},
        {free_indices, TL_MOST_INDICES, "more than 64 indices"},
        {folded_indices, TL_MOST_INDICES, "65 indices"},
        {nested_folds, TL_DEEPEST_FOLD, "folds nest more than 32"},
        {nested_scalars, TL_DEEPEST_SCALAR, "nests more than 8192"},
        {nested_extents, TL_DEEPEST_EXTENT, "nests more than 512"},
        {sums_multiplied, 12, "more than 4096 terms"},
        {squarings, 6, "more than 64 factors"},
    };
    int failures = 0;
    for (int i = 0; i < TL_COUNT(limits); i++)
        failures += !passes_in_child(holds, &limits[i]);
    assert_int_equal(failures, 0);
}

/* ---- ONNX files, encoded by hand ---- */

typedef struct message {
    char *at;
    size_t size;
} message;

/* Frees both. */
static message join(message a, message b)
{
    message both = {realloc(a.at, a.size + b.size + 1), a.size + b.size};
    if (b.size)
        memcpy(both.at + a.size, b.at, b.size);
    free(b.at);
    return both;
}

static message text(const char *chars)
{
    return (message){strdup(chars), strlen(chars)};
}

static message number(size_t value)
{
    message m = {malloc(10), 0};
    do
        m.at[m.size++] = (char)((value & 127) | (value > 127) << 7);
    while (value >>= 7);
    return m;
}

static message field(size_t tag, message contents)
{
    return join(join(number(tag << 3 | 2), number(contents.size)), contents);
}

static message repeated(size_t count, message m)
{
    message all = {malloc(count * m.size + 1), count * m.size};
    for (size_t i = 0; i < count; i++)
        memcpy(all.at + i * m.size, m.at, m.size);
    free(m.at);
    return all;
}

enum { GRAPH = 7, OPSET = 8, FUNCTION = 25 };        /* of a model */
enum { NODE = 1, BODY = 7, NAME = 1, SUBGRAPH = 6 }; /* of a graph, a function, an attribute */
enum { INPUT = 1, OP_TYPE = 4, ATTRIBUTE = 5 };      /* of a node */

static message many_nodes(void)
{
    return field(GRAPH, repeated(20000000, field(NODE, text(""))));
}

static message branch(const char *name, message graph)
{
    return field(ATTRIBUTE, join(field(NAME, text(name)), field(SUBGRAPH, graph)));
}

static message choice(message then)
{
    return join(join(field(INPUT, text("c")), field(OP_TYPE, text("If"))),
                join(branch("then_branch", then), branch("else_branch", text(""))));
}

static message deep_branches(void)
{
    message graph = text("");
    for (int depth = 0; depth < 2000; depth++)
        graph = field(NODE, choice(graph));
    return field(GRAPH, graph);
}

/* Each of 40 functions calls the one before twice, and the first has this node. */
static message doubling_calls(message node)
{
    char name[] = "A";
    message model = field(FUNCTION, join(field(NAME, text(name)), field(BODY, node)));
    for (int depth = 0; depth < 40; depth++) {
        message calls = repeated(2, field(BODY, field(OP_TYPE, text(name))));
        name[0]++;
        model = join(model, field(FUNCTION, join(field(NAME, text(name)), calls)));
    }
    return join(model, field(GRAPH, field(NODE, field(OP_TYPE, text(name)))));
}

static message many_calls(void)
{
    return doubling_calls(field(OP_TYPE, text("Relu")));
}

static message many_copies_of_a_long_name(void)
{
    return doubling_calls(field(INPUT, repeated(1000000, text("x"))));
}

static message many_copies_of_a_wide_node(void)
{
    return doubling_calls(repeated(100000, field(INPUT, text("x"))));
}

static message many_copies_of_a_branch(void)
{
    return doubling_calls(
        choice(field(NODE, field(ATTRIBUTE, field(4, repeated(1000000, text("x")))))));
}

typedef struct bomb {
    message (*build)(void);
    const char *words;
} bomb;

static bool is_defused(void *given)
{
    const bomb *b = given;
    message m = join(field(OPSET, text("\x10\x12")), b->build());
    char path[] = "limits_XXXXXX";
    int file = mkstemp(path);
    bool written = write(file, m.at, m.size) == (ssize_t)m.size;
    close(file);
    free(m.at);
    cap_memory();
    tl_onnx_model *model;
    bool refused = was_refused(tl_onnx_load(path, &model), b->words);
    unlink(path);
    return written && refused;
}

static void models_that_would_fill_memory_are_refused(void **state)
{
    (void)state;
    NEEDS(TENLO_WITH_ONNX, "TENLO_WITH_ONNX");
    bomb bombs[] = {
        {many_nodes, "more than 2000000 fields"},
        {deep_branches, "nest more than 64 deep"},
        {many_calls, "come to more than"},
        {many_copies_of_a_long_name, "more than 2000000 fields"},
        {many_copies_of_a_wide_node, "more than 2000000 fields"},
        {many_copies_of_a_branch, "more than 2000000 fields"},
    };
    int failures = 0;
    for (int i = 0; i < TL_COUNT(bombs); i++)
        failures += !passes_in_child(is_defused, &bombs[i]);
    assert_int_equal(failures, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(graphs_are_taken_up_to_each_limit_and_no_further),
        cmocka_unit_test(models_that_would_fill_memory_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
