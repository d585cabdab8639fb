/* The reference interpreter, on IR that is built directly. */
#include "ir/index/index.h"
#include "ir/interpret/interpret.h"
#include "tests/common/ir_test.h"

#include <math.h>
#include <pthread.h>

#define EXPECT_ARRAY(array, type, ...)                                                             \
    assert_memory_equal(array, ((type[]){__VA_ARGS__}), sizeof((type[]){__VA_ARGS__}))

static tl_node *range(tl_ir *ir, int64_t extent)
{
    return tl_ir_range(ir, "i", tl_ix(ir, extent));
}

static tl_node *compute(tl_ir *ir, tl_list ranges, tl_node *element)
{
    return tl_ir_compute(ir, "t", ranges, element);
}

static tl_node *at(tl_ir *ir, tl_node *vector, tl_node *index)
{
    return tl_ir_read(ir, vector, TL_LIST(index));
}

static tl_node *sum(tl_ir *ir, tl_node *over, tl_node *element)
{
    return tl_ir_reduce(ir, TL_SUM, TL_LIST(over), element);
}

/* The data must live as long as the IR. */
static tl_node *constant(tl_ir *ir, tl_type type, int64_t count, const void *bytes)
{
    tl_constant_data *data = TL_NEW(&ir->arena, tl_constant_data, 1);
    data->bytes = bytes;
    tl_head head = {TL_IR_CONSTANT, type, .arg = ir->next_identity++, .data = data};
    return tl_ir_intern(ir, head, TL_LIST(tl_ir_tuple(ir, TL_LIST(tl_ix(ir, count)))));
}

/* For a graph of at most one input and one symbol. */
static tl_status run(tl_ir *ir, tl_list tensors, const void *input, int64_t symbol,
                     void *const *outputs)
{
    tl_interpreter *interpreter = tl_interpreter_create(ir, &(tl_graph){.outputs = tensors});
    tl_status status = tl_interpreter_run(interpreter, &input, outputs, &symbol);
    tl_interpreter_free(interpreter);
    return status;
}

static void evaluate(tl_ir *ir, tl_node *tensor, const void *input, int64_t symbol, void *output)
{
    assert_int_equal(run(ir, TL_LIST(tensor), input, symbol, &output), TL_OK);
}

IR_TEST(a_product_of_matrices_follows_its_symbol)
{
    tl_node *n = make_symbol(ir, "n", 0),
            *x = make_input(ir, "x", TL_F32, TL_LIST(tl_ix(ir, 2), n));
    tl_node *i = range(ir, 2), *j = range(ir, 2), *k = tl_ir_range(ir, "k", n);
    tl_node *term = tl_ir_binary(ir, TL_IR_MUL, tl_ir_read(ir, x, TL_LIST(i, k)),
                                 tl_ir_read(ir, x, TL_LIST(j, k)));
    tl_node *gram = compute(ir, TL_LIST(i, j), sum(ir, k, term));
    float input[] = {1, 2, 3, 4, 5, 6}, result[4];
    evaluate(ir, gram, input, 3, result);
    EXPECT_ARRAY(result, float, 14, 32, 32, 77);
    evaluate(ir, gram, input, 1, result);
    EXPECT_ARRAY(result, float, 1, 2, 2, 4);
    evaluate(ir, gram, NULL, 0, result);
    EXPECT_ARRAY(result, float, 0, 0, 0, 0);
}

IR_TEST(each_axis_of_a_read_is_bounded)
{
    tl_node *x = make_input(ir, "x", TL_I8, TL_LIST(tl_ix(ir, 2), tl_ix(ir, 2))),
            *i = range(ir, 12);
    tl_node *row = tl_ix_div(ir, i, tl_ix(ir, 4));
    tl_node *column = tl_ix_affine(ir, 1, tl_ix_mod(ir, i, tl_ix(ir, 4)), -1);
    int8_t result[12];
    evaluate(ir, compute(ir, TL_LIST(i), tl_ir_read(ir, x, TL_LIST(row, column))),
             (int8_t[]){-1, 2, 3, 4}, 0, result);
    EXPECT_ARRAY(result, int8_t, 0, -1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 0);
}

IR_TEST(an_index_may_come_from_data)
{
    tl_node *table = constant(ir, TL_F64, 3, (double[]){10, 20, 30}), *i = range(ir, 4);
    tl_node *indices = make_input(ir, "indices", TL_I64, TL_LIST(tl_ix(ir, 4)));
    tl_node *index = tl_ir_cast(ir, TL_INDEX, at(ir, indices, i));
    double result[4];
    evaluate(ir, compute(ir, TL_LIST(i), at(ir, table, index)),
             (int64_t[]){2, INT64_MIN, 0, INT64_MAX}, 0, result);
    EXPECT_ARRAY(result, double, 30, 0, 10, 0);
}

IR_TEST(the_components_of_a_fold_change_together)
{
    tl_node *best[2], *where[2];
    for (tl_side side = TL_LEFT; side <= TL_RIGHT; side++) {
        best[side] = tl_ir_state(ir, TL_F32, side, 0);
        where[side] = tl_ir_state(ir, TL_I64, side, 1);
    }
    tl_node *better = tl_ir_binary(ir, TL_IR_LT, best[TL_LEFT], best[TL_RIGHT]);
    tl_node *argmax = tl_ir_combiner(
        ir, "argmax", TL_LIST(tl_ir_float(ir, TL_F32, -INFINITY), tl_ir_int(ir, TL_I64, -1)),
        TL_LIST(tl_ir_select(ir, better, best[TL_RIGHT], best[TL_LEFT]),
                tl_ir_select(ir, better, where[TL_RIGHT], where[TL_LEFT])));
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(tl_ix(ir, 4))), *k = range(ir, 4);
    tl_node *fold =
        tl_ir_fold(ir, argmax, TL_LIST(k), TL_LIST(at(ir, x, k), tl_ir_cast(ir, TL_I64, k)));
    float value;
    int64_t position;
    tl_list both = TL_LIST(compute(ir, TL_NO_NODES, tl_ir_pick(ir, fold, 0)),
                           compute(ir, TL_NO_NODES, tl_ir_pick(ir, fold, 1)));
    assert_int_equal(run(ir, both, (float[]){3, -1, 8, 5}, 0, (void *[]){&value, &position}),
                     TL_OK);
    assert_true(value == 8);
    assert_int_equal(position, 2);
}

IR_TEST(sibling_folds_may_share_a_range)
{
    tl_node *x = make_input(ir, "x", TL_I32, TL_LIST(tl_ix(ir, 3))), *k = range(ir, 3);
    tl_node *largest = tl_ir_reduce(ir, TL_MAX, TL_LIST(k), at(ir, x, k));
    tl_node *both = tl_ir_binary(ir, TL_IR_SUB, sum(ir, k, at(ir, x, k)), largest);
    int32_t result;
    evaluate(ir, compute(ir, TL_NO_NODES, both), (int32_t[]){4, 9, 1}, 0, &result);
    assert_int_equal(result, 5);
}

IR_TEST(an_extent_may_depend_on_an_outer_range)
{
    tl_node *x = make_input(ir, "x", TL_I32, TL_LIST(tl_ix(ir, 4))), *i = range(ir, 4);
    tl_node *k = tl_ir_range(ir, "k", i);
    int32_t result[4];
    evaluate(ir, compute(ir, TL_LIST(i), sum(ir, k, at(ir, x, k))), (int32_t[]){1, 2, 4, 8}, 0,
             result);
    EXPECT_ARRAY(result, int32_t, 0, 1, 3, 7);
}

/* Evaluated where they are written, these folds would take 2^60 steps. */
IR_TEST(an_invariant_fold_is_evaluated_once)
{
    tl_node *x = make_input(ir, "x", TL_I64, TL_LIST(tl_ix(ir, 2))),
            *total = tl_ir_int(ir, TL_I64, 1);
    for (int depth = 0; depth < 60; depth++) {
        tl_node *k = range(ir, 2);
        total = sum(ir, k, tl_ir_binary(ir, TL_IR_MUL, at(ir, x, k), total));
    }
    int64_t result;
    evaluate(ir, compute(ir, TL_NO_NODES, total), (int64_t[]){3, -1}, 0, &result);
    assert_int_equal(result, INT64_C(1) << 60);
}

IR_TEST(f32_sums_accumulate_in_double)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(tl_ix(ir, 4))), *k = range(ir, 4);
    float result;
    evaluate(ir, compute(ir, TL_NO_NODES, sum(ir, k, at(ir, x, k))),
             (float[]){0x1p25f, 1, 1, -0x1p25f}, 0, &result);
    assert_true(result == 2);
}

IR_TEST(every_output_is_written)
{
    tl_node *x = make_input(ir, "x", TL_BOOL, TL_LIST(tl_ix(ir, 2))), *i = range(ir, 2);
    tl_node *fixed = constant(ir, TL_U8, 2, (uint8_t[]){7, 9});
    tl_node *opposite = compute(ir, TL_LIST(i), tl_ir_not(ir, at(ir, x, i)));
    tl_node *wider = compute(ir, TL_LIST(i), tl_ir_cast(ir, TL_U8, at(ir, opposite, i)));
    tl_node *empty = compute(ir, TL_LIST(range(ir, 0)), tl_ir_bool(ir, true));
    uint8_t out[10] = {0};
    assert_int_equal(run(ir, TL_LIST(wider, x, fixed, opposite, opposite, empty),
                         (uint8_t[]){200, 0}, 0,
                         (void *[]){out, out + 2, out + 4, out + 6, out + 8, NULL}),
                     TL_OK);
    EXPECT_ARRAY(out, uint8_t, 0, 1, 1, 0, 7, 9, 0, 1, 0, 1);
}

IR_TEST(an_intermediate_beyond_memory_is_an_error)
{
    tl_node *n = make_symbol(ir, "n", 0), *i = tl_ir_range(ir, "i", n),
            *j = tl_ir_range(ir, "j", n);
    tl_node *vast = compute(ir, TL_LIST(i, j), tl_ir_cast(ir, TL_F64, tl_ix_add(ir, i, j)));
    tl_node *corner =
        compute(ir, TL_NO_NODES, tl_ir_read(ir, vast, TL_LIST(tl_ix(ir, 1), tl_ix(ir, 2))));
    double result;
    evaluate(ir, corner, NULL, 3, &result);
    assert_true(result == 3);
    assert_int_equal(run(ir, TL_LIST(corner), NULL, TL_INDEX_LIMIT, (void *[]){&result}),
                     TL_ERR_MEMORY);
    assert_non_null(strstr(tl_last_error(), "out of memory"));
}

enum { DEPTH = 9000 };

typedef struct deep_run {
    tl_ir ir;
    tl_interpreter *interpreter;
    int32_t start, result;
    tl_status status;
} deep_run;

/* Adds a constant tensor's 1 in a chain of tensors, and then again in one long expression. */
static void build_deep_chain(void *state)
{
    deep_run *deep = state;
    tl_ir *ir = &deep->ir;
    int32_t *data = TL_NEW(&ir->arena, int32_t, 2);
    data[0] = data[1] = 1;
    tl_node *i = range(ir, 2), *one = at(ir, constant(ir, TL_I32, 2, data), i);
    tl_node *value = tl_ir_read(ir, make_input(ir, "x", TL_I32, TL_NO_NODES), TL_NO_NODES);
    for (int depth = 0; depth < 2 * DEPTH; depth++) {
        value = tl_ir_binary(ir, TL_IR_ADD, value, one);
        if (depth < DEPTH)
            value = at(ir, compute(ir, TL_LIST(i), value), i);
    }
    tl_node *largest = compute(ir, TL_NO_NODES, tl_ir_reduce(ir, TL_MAX, TL_LIST(i), value));
    deep->interpreter = tl_interpreter_create(ir, &(tl_graph){.outputs = TL_LIST(largest)});
}

static void *run_deep_chain(void *state)
{
    deep_run *deep = state;
    deep->status = tl_protect(&deep->ir.arena, build_deep_chain, deep);
    tl_arena_free(&deep->ir.arena);
    if (deep->status == TL_OK)
        deep->status = tl_interpreter_run(deep->interpreter, (const void *[]){&deep->start},
                                          (void *[]){&deep->result}, NULL);
    tl_interpreter_free(deep->interpreter);
    return NULL;
}

static void a_deep_graph_runs_on_a_small_stack_after_its_ir_is_gone(void **state)
{
    (void)state;
    deep_run deep = {.start = 5};
    pthread_attr_t small;
    pthread_t thread;
    pthread_attr_init(&small);
    assert_int_equal(pthread_attr_setstacksize(&small, (size_t)128 * 1024), 0);
    assert_int_equal(pthread_create(&thread, &small, run_deep_chain, &deep), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    assert_int_equal(deep.status, TL_OK);
    assert_int_equal(deep.result, 5 + 2 * DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_of_matrices_follows_its_symbol),
        cmocka_unit_test(each_axis_of_a_read_is_bounded),
        cmocka_unit_test(an_index_may_come_from_data),
        cmocka_unit_test(the_components_of_a_fold_change_together),
        cmocka_unit_test(sibling_folds_may_share_a_range),
        cmocka_unit_test(an_extent_may_depend_on_an_outer_range),
        cmocka_unit_test(an_invariant_fold_is_evaluated_once),
        cmocka_unit_test(f32_sums_accumulate_in_double),
        cmocka_unit_test(every_output_is_written),
        cmocka_unit_test(an_intermediate_beyond_memory_is_an_error),
        cmocka_unit_test(a_deep_graph_runs_on_a_small_stack_after_its_ir_is_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
