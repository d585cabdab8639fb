/* The printed form of each level. */
#include "ir/index/index.h"
#include "ir/loop/nest.h"
#include "ir/print/print.h"
#include "tests/common/ir_test.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

#define IX(value) tl_ix(ir, value)
#define F32(value) tl_ir_float(ir, TL_F32, value)
#define OP(op, a, b) tl_ir_binary(ir, TL_IR_##op, a, b)
#define AT(tensor, ...) tl_ir_read(ir, tensor, TL_LIST(__VA_ARGS__))
#define TRUE tl_ir_bool(ir, true)
#define SHOWS(node, expected) assert_string_equal(tl_show(ir, node), expected)

static const char *printed(tl_ir *ir, tl_node *node)
{
    tl_text text = {.arena = &ir->arena};
    tl_print(ir, &text, node);
    return tl_text_string(&text);
}

static const char *printed_graph(tl_ir *ir, tl_list inputs, tl_node *output)
{
    tl_graph graph = {.inputs = inputs, .outputs = {&output, 1}};
    graph.output_names = (const char *[]){"y"};
    tl_text text = {.arena = &ir->arena};
    tl_print_graph(ir, &text, &graph);
    return tl_text_string(&text);
}

static tl_node *scalar(tl_ir *ir, const char *name, tl_type type)
{
    return tl_ir_read(ir, make_input(ir, name, type, TL_NO_NODES), TL_NO_NODES);
}

IR_TEST(indices_read_as_offsets)
{
    tl_node *n = make_symbol(ir, "n", 0), *i = tl_ir_range(ir, "i", IX(8));
    tl_node *t = tl_ir_range(ir, "t", n), *offset = tl_ix_add(ir, i, tl_ix_affine(ir, 4, t, -1));
    SHOWS(offset, "4*t + i - 1");
    SHOWS(tl_ix_affine(ir, -4, t, 10), "10 - 4*t");
    SHOWS(tl_ix_affine(ir, -1, tl_ix_div(ir, t, IX(3)), 0), "-(t / 3)");
    SHOWS(tl_ix_mod(ir, tl_ix_add(ir, i, t), tl_ix_affine(ir, 2, n, 0)), "(i + t) % (2*n)");
    SHOWS(tl_ix_add(ir, i, tl_ix_mul(ir, t, n)), "n*t + i");
    SHOWS(tl_ix_add(ir, tl_ir_lane(ir, 8), tl_ix_affine(ir, 8, t, 0)), "8*t + 0:8");
    SHOWS(tl_ix_affine(ir, 2, tl_ir_lane(ir, 8), 0), "2*(0:8)");

    SHOWS(tl_ix_lt(ir, IX(0), i), "i >= 1");
    SHOWS(tl_ix_lt(ir, i, IX(5)), "i < 5");
    SHOWS(tl_ix_lt(ir, offset, n), "4*t + i <= n");
    SHOWS(tl_ix_le(ir, n, i), "i >= n");
    SHOWS(tl_ix_lt(ir, n, i), "i > n");
    SHOWS(tl_ix_eq(ir, tl_ix_affine(ir, 1, n, -1), t), "t == n - 1");
}

IR_TEST(parentheses_show_the_order_of_evaluation)
{
    tl_node *a = scalar(ir, "a", TL_F32), *b = scalar(ir, "b", TL_F32),
            *c = scalar(ir, "c", TL_F32);
    SHOWS(OP(SUB, OP(SUB, a, b), c), "a[] - b[] - c[]");
    SHOWS(OP(ADD, a, OP(ADD, b, c)), "a[] + (b[] + c[])");
    SHOWS(OP(DIV, OP(ADD, a, OP(MUL, b, c)), OP(MUL, a, b)), "(a[] + b[] * c[]) / (a[] * b[])");
    SHOWS(tl_ir_unary(ir, TL_IR_NEG, OP(MAX, a, F32(0))), "-max(a[], 0)");
    SHOWS(tl_ir_and(ir, tl_ir_not(ir, OP(LT, a, b)), OP(OR, OP(EQ, a, c), OP(LE, b, c))),
          "!(a[] < b[]) && (a[] == c[] || b[] <= c[])");
    tl_node *bits = tl_ir_bitcast(ir, TL_U32, a), *shift = tl_ir_int(ir, TL_U32, 23);
    SHOWS(tl_ir_cast(ir, TL_F32, OP(AND, OP(SHR, bits, shift), tl_ir_int(ir, TL_U32, 255))),
          "f32((as_u32(a[]) >> 23) & 255)");
}

IR_TEST(floats_have_the_fewest_digits_that_identify_them)
{
    SHOWS(F32(0.1), "0.1");
    SHOWS(tl_ir_float(ir, TL_F64, 0.1f), "0.10000000149011612");
    SHOWS(tl_ir_float(ir, TL_F16, 1.0 / 3), "0.3333");
    SHOWS(F32(1000), "1000");
    SHOWS(F32(1e-5), "1e-05");
    SHOWS(F32(-0.0), "-0");
    SHOWS(F32(-INFINITY), "-inf");
    SHOWS(F32(NAN), "nan");
    SHOWS(tl_ir_bits(ir, TL_U64, UINT64_MAX), "18446744073709551615");
}

IR_TEST(an_op_graph_has_a_line_per_call)
{
    tl_node *batch = make_symbol(ir, "batch", 0);
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(batch, IX(7)));
    tl_node *sources[] = {tl_ir_tuple(ir, TL_LIST(batch)), tl_ir_tuple(ir, TL_LIST(x)),
                          tl_ir_tuple(ir, TL_LIST(IX(1)))};
    tl_head head = {TL_IR_CALL, TL_F32, .data = "sum"};
    assert_string_equal(
        printed_graph(ir, TL_LIST(x), tl_ir_intern(ir, head, (tl_list){sources, 3})),
        "input x: f32[batch, 7]\n"
        "t1: f32[batch] = sum(x; 1)\n"
        "output y = t1\n");
    assert_string_equal(tl_show_type(ir, x), "f32[batch, 7]");
}

IR_TEST(a_tensor_is_a_function_of_its_indices)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(IX(3), IX(7)));
    tl_node *w = make_input(ir, "w", TL_F32, TL_LIST(IX(7), IX(5)));
    tl_node *i = tl_ir_range(ir, "i", IX(3)), *j = tl_ir_range(ir, "j", IX(5));
    tl_node *k = tl_ir_range(ir, "k", IX(7));
    tl_node *sum = tl_ir_reduce(ir, TL_SUM, TL_LIST(k), OP(MUL, AT(x, i, k), AT(w, k, j)));
    tl_node *product = tl_ir_compute(ir, "matmul", TL_LIST(i, j), sum);
    tl_node *relu = tl_ir_compute(ir, "relu", TL_LIST(i, j), OP(MAX, AT(product, i, j), F32(0)));
    assert_string_equal(printed_graph(ir, TL_LIST(x, w), relu),
                        "input x: f32[3, 7]\n"
                        "input w: f32[7, 5]\n"
                        "t1[i < 3, j < 5] = sum(k < 7) x[i, k] * w[k, j]  # matmul\n"
                        "t2[i < 3, j < 5] = max(t1[i, j], 0)  # relu\n"
                        "output y = t2\n");

    tl_node *total = tl_ir_reduce(ir, TL_SUM, TL_LIST(k), AT(x, IX(0), k));
    assert_string_equal(printed(ir, tl_ir_compute(ir, "sum", TL_NO_NODES, total)),
                        "t1[] = sum(k < 7) x[0, k]  # sum\n");
}

IR_TEST(definitions_stand_where_their_ranges_are_bound)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(IX(3), IX(7)));
    tl_node *i = tl_ir_range(ir, "i", IX(3)), *j = tl_ir_range(ir, "j", IX(7));
    tl_node *k = tl_ir_range(ir, "k", IX(7)), *other_i = tl_ir_range(ir, "i", IX(7));
    tl_node *peak = tl_ir_reduce(ir, TL_MAX, TL_LIST(k), AT(x, i, k));
    tl_node *gap = tl_ir_unary(ir, TL_IR_EXP, OP(SUB, OP(MUL, AT(x, i, other_i), F32(0.3)), peak));
    tl_node *row = tl_ir_compute(ir, "row", TL_LIST(other_i), OP(MUL, gap, gap));
    tl_node *total = tl_ir_reduce(ir, TL_SUM, TL_LIST(j), AT(row, j));
    assert_string_equal(printed(ir, tl_ir_compute(ir, "all", TL_LIST(i), OP(ADD, total, F32(1)))),
                        "t2[i < 3] =  # all\n"
                        "  v1 = max(k < 7) x[i, k]\n"
                        "  t1[i_2 < 7] =  # row\n"
                        "    v2 = exp(x[i, i_2] * 0.3 - v1)\n"
                        "    v2 * v2\n"
                        "  (sum(j < 7) t1[j]) + 1\n");
}

static tl_node *range_combiner(tl_ir *ir)
{
    tl_node *merged[2];
    for (int c = 0; c < 2; c++)
        merged[c] = tl_ir_binary(ir, c ? TL_IR_MAX : TL_IR_MIN, tl_ir_state(ir, TL_F32, TL_LEFT, c),
                                 tl_ir_state(ir, TL_F32, TL_RIGHT, c));
    return tl_ir_combiner(ir, "span", TL_LIST(F32(INFINITY), F32(-INFINITY)), (tl_list){merged, 2});
}

IR_TEST(a_tuple_fold_is_defined_once)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(IX(7))), *k = tl_ir_range(ir, "k", IX(7));
    tl_node *fold = tl_ir_fold(ir, range_combiner(ir), TL_LIST(k), TL_LIST(AT(x, k), AT(x, k)));
    assert_string_equal(printed(ir, OP(SUB, tl_ir_pick(ir, fold, 1), tl_ir_pick(ir, fold, 0))),
                        "v1 = span(k < 7) (x[k], x[k])\n"
                        "v1.1 - v1.0\n");
}

static tl_node *loop(tl_ir *ir, const char *name, int64_t extent, int kind)
{
    tl_head head = tl_head_of(tl_ir_range(ir, name, IX(extent)));
    head.kind = kind;
    return tl_ir_intern(ir, head, TL_LIST(IX(extent)));
}

IR_TEST(a_nest_stands_in_the_innermost_loop_that_it_uses)
{
    tl_node *x = tl_ir_buffer(ir, "x", 0, TL_SPACE_INPUT, TL_F32, TL_LIST(IX(10), IX(7)));
    tl_node *t = loop(ir, "t", 3, TL_LOOP_PARALLEL), *i = loop(ir, "i", 4, TL_LOOP_VECTOR);
    tl_node *k = loop(ir, "k", 7, TL_LOOP_FOLDS), *r = loop(ir, "r", 4, TL_LOOP_UNROLLED);
    tl_node *row = tl_ix_add(ir, tl_ix_affine(ir, 4, t, 0), r);
    tl_node *inner =
        tl_nest_close(ir, &(tl_nest){2, TL_SPACE_PRIVATE, TL_LIST(IX(4)), TL_LIST(k, r), TL_LIST(r),
                                     TL_LIST(AT(x, row, k), F32(1)), range_combiner(ir),
                                     .hints = TL_LIST(tl_ix_lt(ir, row, IX(10)))});
    tl_node *at = tl_ix_add(ir, tl_ix_affine(ir, 4, t, 0), i);
    tl_node *outer =
        tl_nest_close(ir, &(tl_nest){1, TL_SPACE_OUTPUT, TL_LIST(IX(10)), TL_LIST(t, i),
                                     TL_LIST(at), TL_LIST(AT(tl_nest_tile(ir, inner, 0), i)),
                                     .guards = TL_LIST(tl_ix_lt(ir, at, IX(10)))});
    assert_string_equal(printed(ir, outer),
                        "n1: f32[10] output\n"
                        "  for t < 3 parallel\n"
                        "    n2: (f32, f32)[4] private\n"
                        "      fold k < 7\n"
                        "        for r < 4 unrolled\n"
                        "          n2[r] span= (x[4*t + r, k], 1)  # needed if 4*t + r < 10\n"
                        "    for i < 4 vector\n"
                        "      n1[4*t + i] = n2.0[i] if 4*t + i < 10\n");
}

IR_TEST(a_kernel_reads_as_loops)
{
    tl_node *x = tl_ir_buffer(ir, "x", 0, TL_SPACE_INPUT, TL_F32, TL_LIST(IX(10)));
    tl_node *out = tl_ir_buffer(ir, "out", 1, TL_SPACE_OUTPUT, TL_F32, TL_LIST(IX(10)));
    tl_node *held = tl_ir_buffer(ir, "x", 2, TL_SPACE_SHARED, TL_F32, TL_LIST(IX(4)));
    tl_node *t = tl_ir_range(ir, "t", IX(3)), *i = tl_ir_range(ir, "i", IX(4));
    tl_node *lane = tl_ir_lane(ir, 4), *start = tl_ix_affine(ir, 4, t, 0);
    tl_node *from = tl_ix_add(ir, start, lane), *to = tl_ix_add(ir, start, i);

    tl_node *piece = tl_ir_load(ir, x, tl_ix_lt(ir, from, IX(10)), TL_LIST(from));
    tl_node *value = tl_ir_load(ir, held, TRUE, TL_LIST(i));
    value = tl_ir_unary(ir, TL_IR_TANH, OP(ADD, OP(MUL, value, F32(0.125)), F32(0.375)));
    tl_node *square =
        tl_ir_store(ir, out, tl_ix_lt(ir, to, IX(10)), OP(MUL, value, value), TL_LIST(to));
    tl_node *update = tl_ir_store(ir, held, TRUE, value, TL_LIST(i));
    tl_node *body = tl_ir_seq(
        ir, TL_LIST(tl_ir_store(ir, held, TRUE, piece, TL_LIST(lane)), tl_ir_barrier(ir),
                    tl_ir_for(ir, TL_LOOP_UNROLLED, i, tl_ir_seq(ir, TL_LIST(square, update)))));
    tl_node *kernel = tl_ir_kernel(ir, TL_LIST(x, out), t, tl_ir_range(ir, "thread", IX(1)),
                                   tl_ir_alloc(ir, held, 0, body), 64);
    assert_string_equal(printed(ir, kernel),
                        "kernel(x: f32[10] input, out: f32[10] output)  # 64 local bytes\n"
                        "  for t < 3 parallel\n"
                        "    alloc x_2: f32[4] shared at 0\n"
                        "    x_2[0:4] = (x[4*t + 0:4] if 4*t + 0:4 < 10)\n"
                        "    barrier\n"
                        "    for i < 4 unrolled\n"
                        "      v1 = tanh(x_2[i] * 0.125 + 0.375)\n"
                        "      out[4*t + i] = v1 * v1 if 4*t + i < 10\n"
                        "      x_2[i] = tanh(x_2[i] * 0.125 + 0.375)\n");
}

IR_TEST(names_cannot_clash_or_steer_a_terminal)
{
    tl_node *x = make_input(ir, "t1", TL_F32, TL_LIST(IX(3)));
    tl_node *i = tl_ir_range(ir, "t1", IX(3));
    assert_string_equal(
        printed(ir, tl_ir_compute(ir, "a\nb", TL_LIST(i), OP(MAX, AT(x, i), F32(0)))),
        "t2[t1_2 < 3] = max(t1[t1_2], 0)  # a\\x0ab\n");
    SHOWS(make_symbol(ir, "\x1b[2J\xc2\x9b\xc3\xa9", 0), "\\x1b[2J\\u009b\xc3\xa9");
}

enum { DEPTH = 9000 };

static void print_deep_graphs(tl_ir *ir)
{
    tl_node *x = make_input(ir, "x", TL_F32, TL_LIST(IX(3))), *i = tl_ir_range(ir, "i", IX(3));
    tl_node *doubling = AT(x, i), *chain = AT(x, i), *folds = F32(1), *tensors = x;
    for (int level = 0; level < DEPTH; level++) {
        tl_node *k = tl_ir_range(ir, "k", IX(3));
        doubling = OP(MUL, doubling, doubling);
        chain = tl_ir_unary(ir, TL_IR_SIN, chain);
        folds = tl_ir_reduce(ir, TL_SUM, TL_LIST(k), OP(MUL, AT(x, k), folds));
        tensors = tl_ir_compute(ir, "sin", TL_LIST(k), tl_ir_unary(ir, TL_IR_SIN, AT(tensors, k)));
    }
    TL_EACH(root, TL_LIST(doubling, chain, folds, tensors)) {
        assert_in_range(strlen(printed(ir, root)), DEPTH, 50 * DEPTH);
        assert_in_range(strlen(tl_show(ir, root)), 1, 500);
    }
}

static void *print_on_this_thread(void *unused)
{
    with_fresh_ir(print_deep_graphs);
    return unused;
}

static void depth_and_sharing_cost_neither_stack_nor_space(void **state)
{
    pthread_attr_t small_stack;
    pthread_t thread;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, (size_t)256 * 1024);
    assert_int_equal(pthread_create(&thread, &small_stack, print_on_this_thread, state), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small_stack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indices_read_as_offsets),
        cmocka_unit_test(parentheses_show_the_order_of_evaluation),
        cmocka_unit_test(floats_have_the_fewest_digits_that_identify_them),
        cmocka_unit_test(an_op_graph_has_a_line_per_call),
        cmocka_unit_test(a_tensor_is_a_function_of_its_indices),
        cmocka_unit_test(definitions_stand_where_their_ranges_are_bound),
        cmocka_unit_test(a_tuple_fold_is_defined_once),
        cmocka_unit_test(a_nest_stands_in_the_innermost_loop_that_it_uses),
        cmocka_unit_test(a_kernel_reads_as_loops),
        cmocka_unit_test(names_cannot_clash_or_steer_a_terminal),
        cmocka_unit_test(depth_and_sharing_cost_neither_stack_nor_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
