/* The CUDA back end on hand-built kernels, which reach corners that schedules seldom do. Each is
 * compiled by NVRTC and run on the stand-in GPU. */
#include "codegen/cuda/emit.h"
#include "driver/nvrtc.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "ir/verify/verify.h"
#include "lowering/legalize/legalize.h"
#include "tests/common/hand_plan.h"
#include "tests/common/ir_test.h"
#include "tests/common/ptx.h"

#include <math.h>
#include <string.h>

enum { MOST_BUFFERS = 400, UNWRITTEN = 0x5a };

/* A kernel in the making, with host memory for each of its parameters. */
typedef struct rig {
    tl_ir *ir;
    tl_node *task, *thread, *always;
    tl_nodes buffers, body;
    TL_VEC(void *) memory;
    int64_t shared_bytes, symbol;
    const char *source;
    tl_nvrtc_result compiled;
} rig;

static rig start(tl_ir *ir, int tasks, int threads)
{
    return (rig){ir, tl_ir_range(ir, "task", tl_ix(ir, tasks)),
                 tl_ir_range(ir, "thread", tl_ix(ir, threads)), .always = tl_ir_bool(ir, true)};
}

static size_t bytes_of(const tl_node *buffer)
{
    return (size_t)buffer->src[0]->src[0]->arg * tl_type_bytes(buffer->type);
}

static tl_node *parameter(rig *r, const char *name, tl_space space, tl_type type, int length)
{
    tl_arena *arena = &r->ir->arena;
    tl_node *buffer =
        tl_ir_buffer(r->ir, name, r->buffers.count, space, type, TL_LIST(tl_ix(r->ir, length)));
    TL_PUSH(arena, &r->buffers, buffer);
    TL_PUSH(arena, &r->memory,
            memset(tl_alloc(arena, bytes_of(buffer), 1), UNWRITTEN, bytes_of(buffer)));
    return buffer;
}

static void *memory_of(const rig *r, const tl_node *buffer)
{
    return r->memory.at[buffer->arg];
}

static tl_bits element(const rig *r, const tl_node *buffer, int at)
{
    return tl_scalar_load(buffer->type, memory_of(r, buffer), at);
}

/* Holds 1, 2, 3 and so on. */
static tl_node *counting_input(rig *r, tl_type type, int length)
{
    tl_node *x = parameter(r, "x", TL_SPACE_INPUT, type, length);
    for (int i = 0; i < length; i++)
        tl_scalar_store(type, memory_of(r, x), i, tl_scalar_from_double(type, i % 100 + 1));
    return x;
}

static tl_node *load(rig *r, tl_node *buffer, tl_node *at)
{
    return tl_ir_load(r->ir, buffer, r->always, TL_LIST(at));
}

static tl_node *store(rig *r, tl_node *buffer, tl_node *at, tl_node *value)
{
    return tl_ir_store(r->ir, buffer, r->always, value, TL_LIST(at));
}

static void add(rig *r, tl_node *statement)
{
    TL_PUSH(&r->ir->arena, &r->body, statement);
}

/* Stores a value to an output of its own, which it returns. */
static tl_node *keep(rig *r, tl_node *value, tl_node *at, int length)
{
    tl_node *out = parameter(r, "out", TL_SPACE_OUTPUT, value->type, length);
    add(r, store(r, out, at, value));
    return out;
}

static void emit(rig *r)
{
    tl_target target;
    assert_true(tl_target_named("sm_90a", &target));
    tl_node *kernel = tl_ir_kernel(r->ir, TL_ITEMS(r->buffers), r->task, r->thread,
                                   tl_ir_seq(r->ir, TL_ITEMS(r->body)), r->shared_bytes);
    kernel = tl_legalize(r->ir, kernel, &target);
    tl_verify(r->ir, kernel, TL_LEVEL_FINISHED, "the test");
    r->source = tl_cuda_source(r->ir, TL_LIST(kernel), (const char *[]){"kernel"}, 1);
}

static void run(rig *r)
{
    emit(r);
    r->compiled = tl_nvrtc_compile(&r->ir->arena, r->source, "sm_90a");
    if (strstr(r->compiled.log, "warning"))
        fail_msg("%s", r->compiled.log);

    hand_plan h = {.plan = {.device = TL_DEVICE_CUDA, .code = (void *)r->compiled.cubin}};
    tl_plan_argument arguments[MOST_BUFFERS];
    void *ports[2][MOST_BUFFERS], *on_gpu[MOST_BUFFERS] = {0};
    assert_true(r->buffers.count <= MOST_BUFFERS);
    hand_symbol(&h, "n");
    for (int i = 0; i < r->buffers.count; i++) {
        size_t bytes = bytes_of(r->buffers.at[i]);
        bool is_output = r->buffers.at[i]->kind == TL_SPACE_OUTPUT;
        arguments[i] =
            (is_output ? hand_output : hand_input)(&h, "", TL_U8, hand_size(&h, (int64_t)bytes));
        expect_ok(tl_device_alloc(TL_DEVICE_CUDA, bytes, &on_gpu[i]));
        expect_ok(tl_device_write(TL_DEVICE_CUDA, on_gpu[i], r->memory.at[i], bytes));
        ports[is_output][arguments[i].which] = on_gpu[i];
    }
    tl_plan_kernel kernel = {.name = "kernel",
                             .block_threads = (int)tl_extent_of(r->thread)->arg,
                             .local_bytes = r->shared_bytes};
    hand_launch(&h, kernel, hand_size(&h, tl_extent_of(r->task)->arg), r->buffers.count, arguments);
    tl_program *program = hand_create(&h);
    expect_ok(tl_run_with(program, (const void *const *)ports[0], ports[1],
                          TL_RUN_OPTIONS(.symbols = &r->symbol)));
    for (int i = 0; i < r->buffers.count; i++) {
        size_t bytes = bytes_of(r->buffers.at[i]);
        expect_ok(tl_device_read(TL_DEVICE_CUDA, r->memory.at[i], on_gpu[i], bytes));
        tl_device_free(TL_DEVICE_CUDA, on_gpu[i]);
    }
    tl_program_free(program);
}

/* ---- Values ---- */

enum { CORNERS = 14 };

static tl_bits corner(tl_type type, int which)
{
    static const double numbers[] = {0, -0.0, 1, 2.5, -7, 31, 1e-40, -0.1, 3e9, NAN};
    if (which < TL_COUNT(numbers))
        return tl_scalar_from_double(type, numbers[which]);
    tl_bits ends[] = {tl_scalar_lowest(type), tl_scalar_highest(type),
                      tl_scalar_cast(type, TL_I64, (tl_bits)-1),
                      tl_scalar_cast(type, TL_I64, 0x0123456789abcdef)};
    return ends[which - TL_COUNT(numbers)];
}

static bool applies(tl_opcode op, tl_type type)
{
    switch (tl_op_table[op].class) {
    case TL_CLASS_ARITHMETIC: return !tl_is_half(type) && type != TL_BOOL;
    case TL_CLASS_COMPARE: return !tl_is_half(type);
    case TL_CLASS_BITS: return tl_is_integer(type) || (type == TL_BOOL && op < TL_IR_SHL);
    case TL_CLASS_FLOAT:
    case TL_CLASS_MATH: return type == TL_F32 || type == TL_F64;
    default: return false;
    }
}

static tl_nodes every_op_on(tl_ir *ir, tl_node *a, tl_node *b)
{
    tl_nodes values = {0};
    for (tl_opcode op = 0; op < TL_OPCODE_COUNT; op++) {
        int arity = tl_op_table[op].sources;
        if (applies(op, a->type))
            TL_PUSH(&ir->arena, &values,
                    arity == 1   ? tl_ir_unary(ir, op, a)
                    : arity == 2 ? tl_ir_binary(ir, op, a, b)
                                 : tl_ir_fma(ir, a, b, a));
    }
    TL_PUSH(&ir->arena, &values, tl_ir_select(ir, tl_ir_cast(ir, TL_BOOL, b), a, b));
    for (tl_type to = TL_BOOL; to <= TL_F64; to++) {
        TL_PUSH(&ir->arena, &values, tl_ir_cast(ir, to, a));
        if (to != TL_BOOL && a->type != TL_BOOL && tl_type_bytes(to) == tl_type_bytes(a->type))
            TL_PUSH(&ir->arena, &values, tl_ir_bitcast(ir, to, a));
    }
    return values;
}

static bool agrees(const tl_node *value, tl_bits got, tl_bits expected)
{
    if (got == expected || !tl_is_float(value->type))
        return got == expected;
    double x = tl_scalar_to_double(value->type, got),
           y = tl_scalar_to_double(value->type, expected);
    return (isnan(x) && isnan(y)) ||
           (tl_class_of(value) == TL_CLASS_MATH && fabs(x - y) <= 1e-6 * fabs(y) + 1e-44);
}

IR_TEST(every_op_of_every_type_computes_what_the_ir_defines)
{
    for (tl_type type = TL_BOOL; type <= TL_F64; type++) {
        rig r = start(ir, CORNERS, CORNERS);
        tl_node *x = parameter(&r, "x", TL_SPACE_INPUT, type, CORNERS);
        for (int i = 0; i < CORNERS; i++)
            tl_scalar_store(type, memory_of(&r, x), i, corner(type, i));
        if (type == TL_BOOL)
            ((unsigned char *)memory_of(&r, x))[2] = 0x80; /* true, like any byte but zero */
        tl_node *a = load(&r, x, r.task), *b = load(&r, x, r.thread);
        tl_node *at = tl_ix_add(ir, tl_ix_affine(ir, CORNERS, r.task, 0), r.thread);
        tl_nodes values = every_op_on(ir, a, b);
        TL_EACH(value, TL_ITEMS(values))
            keep(&r, value, at, CORNERS * CORNERS);
        run(&r);
        for (int v = 0; v < values.count; v++) {
            for (int i = 0; i < CORNERS * CORNERS; i++) {
                tl_bits given[] = {corner(type, i / CORNERS), corner(type, i % CORNERS)};
                tl_bits want = evaluate_scalar(ir, values.at[v], (bindings){TL_LIST(a, b), given});
                tl_bits got = element(&r, r.buffers.at[v + 1], i);
                if (!agrees(values.at[v], got, want))
                    fail_msg("%s of the %s bits %#jx and %#jx is %#jx, not %#jx",
                             tl_show(ir, values.at[v]), tl_type_name(type), given[0], given[1], got,
                             want);
            }
        }
    }
}

IR_TEST(constants_keep_every_bit)
{
    rig r = start(ir, 1, 1);
    tl_nodes constants = {0};
    for (tl_type type = TL_BOOL; type <= TL_F64; type++)
        for (int i = 0; i < CORNERS; i++)
            TL_PUSH(&ir->arena, &constants, tl_ir_bits(ir, type, corner(type, i)));
    static const tl_bits singles[] = {1, 0x00800000, 0x3f800001, 0x7f7fffff, 0xffc12345};
    static const tl_bits doubles[] = {1, 0x3ff0000000000001, 0x7fefffffffffffff,
                                      0xfff8123456789abc};
    for (int i = 0; i < TL_COUNT(singles); i++)
        TL_PUSH(&ir->arena, &constants, tl_ir_bits(ir, TL_F32, singles[i]));
    for (int i = 0; i < TL_COUNT(doubles); i++)
        TL_PUSH(&ir->arena, &constants, tl_ir_bits(ir, TL_F64, doubles[i]));
    TL_EACH(constant, TL_ITEMS(constants))
        keep(&r, constant, tl_ix(ir, 0), 1);
    run(&r);
    for (int i = 0; i < constants.count; i++)
        assert_int_equal(element(&r, r.buffers.at[i], 0), constants.at[i]->arg);
}

IR_TEST(indices_are_narrow_only_where_every_step_fits)
{
    enum { TASKS = 5, THREADS = 7, LARGE = 300000000 };
    rig r = start(ir, TASKS, THREADS);
    r.symbol = (int64_t)1 << 40;
    tl_node *n = make_symbol(ir, "n", 0), *three = tl_ix(ir, 3);
    tl_node *signed_thread = tl_ix_affine(ir, 1, r.thread, -3);
    tl_node *wide =
        tl_ix_add(ir, tl_ix_affine(ir, LARGE, r.thread, 1), tl_ix_affine(ir, LARGE + 1, r.task, 0));
    tl_node *half = tl_ix_mod(ir, wide, tl_ix(ir, 100003));
    tl_list indices = TL_LIST(
        wide, tl_ix_affine(ir, 1, wide, -2000000000), /* it fits, but its first two terms do not */
        tl_ix_div(ir, tl_ix_affine(ir, 1, wide, -2000000000), tl_ix(ir, 7)),
        tl_ix_div(ir, wide, tl_ix(ir, 7)), tl_ix_mul(ir, half, half), tl_ix_min(ir, wide, n),
        tl_ix_max(ir, signed_thread, r.task), tl_ix_div(ir, signed_thread, three),
        tl_ix_mod(ir, signed_thread, three), tl_ix_div(ir, r.task, signed_thread),
        tl_ix_mod(ir, tl_ix_sub(ir, r.task, n), signed_thread), tl_ix_mod(ir, wide, n),
        tl_ix_div(ir, n, wide), tl_ir_select(ir, tl_ix_lt(ir, r.task, r.thread), wide, three));
    tl_node *at = tl_ix_add(ir, tl_ix_affine(ir, THREADS, r.task, 0), r.thread);
    TL_EACH(index, indices)
        keep(&r, tl_ir_cast(ir, TL_I64, index), at, TASKS * THREADS);
    run(&r);
    for (int v = 0; v < indices.count; v++) {
        for (int i = 0; i < TASKS * THREADS; i++) {
            bindings given = {TL_LIST(r.task, r.thread, n),
                              (tl_bits[]){i / THREADS, i % THREADS, r.symbol}};
            assert_int_equal(element(&r, r.buffers.at[v], i),
                             evaluate_scalar(ir, indices.at[v], given));
        }
    }
    assert_non_null(strstr(r.source, "    int thread_"));
    assert_non_null(strstr(r.source, "300000001ll * task_"));
    assert_null(strstr(r.source, " 300000001 * task_"));
}

/* ---- Vectors ---- */

typedef struct vector_case {
    tl_type type;
    int width, shift;
    int loads, stores; /* the instructions that move 16 bytes */
} vector_case;

/* out[i] = x[i - shift] for i < LENGTH, and zero where that is outside x. */
static void check_shifted_copy(tl_ir *ir, vector_case c)
{
    enum { LENGTH = 203, THREADS = 8 };
    rig r = start(ir, LENGTH / (THREADS * c.width) + 1, THREADS);
    tl_node *x = counting_input(&r, c.type, LENGTH);
    tl_node *out = parameter(&r, "out", TL_SPACE_OUTPUT, c.type, LENGTH);
    tl_node *first = tl_ix_add(ir, tl_ix_affine(ir, THREADS, r.task, 0), r.thread);
    tl_node *at = tl_ix_add(ir, tl_ix_affine(ir, c.width, first, 0), tl_ir_lane(ir, c.width));
    tl_list from = TL_LIST(tl_ix_affine(ir, 1, at, -c.shift));
    tl_node *value = tl_ir_load(ir, x, tl_ir_inside(ir, x, from), from);
    add(&r, tl_ir_store(ir, out, tl_ir_inside(ir, out, TL_LIST(at)), value, TL_LIST(at)));
    run(&r);
    for (int i = 0; i < LENGTH; i++)
        assert_int_equal(element(&r, out, i), i < c.shift ? 0 : element(&r, x, i - c.shift));
    if (ptx_wide_accesses(r.compiled.ptx, "ld.global") != c.loads ||
        ptx_wide_accesses(r.compiled.ptx, "st.global") != c.stores)
        fail_msg("%d lanes of %s:\n%s", c.width, tl_type_name(c.type), r.compiled.ptx);
}

IR_TEST(aligned_neighbours_move_16_bytes_at_a_time_and_tails_lane_by_lane)
{
    static const vector_case cases[] = {
        {TL_F32, 4, 0, 1, 1},   {TL_F32, 8, 4, 2, 2}, {TL_F32, 4, 1, 0, 1}, {TL_F32, 4, 2, 0, 1},
        {TL_F32, 3, 0, 0, 0},   {TL_F64, 4, 2, 2, 2}, {TL_F16, 8, 8, 1, 1}, {TL_I8, 16, 0, 1, 1},
        {TL_BOOL, 16, 0, 1, 1}, {TL_U8, 4, 0, 0, 0}};
    for (int i = 0; i < TL_COUNT(cases); i++)
        check_shifted_copy(ir, cases[i]);
}

IR_TEST(masks_and_positions_may_come_from_data)
{
    enum { LENGTH = 64 };
    rig r = start(ir, 1, LENGTH / 4);
    tl_node *x = counting_input(&r, TL_I32, LENGTH);
    tl_node *out = parameter(&r, "out", TL_SPACE_OUTPUT, TL_I32, LENGTH);
    tl_node *at = tl_ix_add(ir, tl_ix_affine(ir, 4, r.thread, 0), tl_ir_lane(ir, 4));
    tl_node *number = tl_ir_cast(ir, TL_INDEX, load(&r, x, at));
    tl_node *wanted = tl_ix_lt(ir, tl_ix(ir, 0), tl_ix_mod(ir, number, tl_ix(ir, 7)));
    tl_list from = TL_LIST(tl_ix_affine(ir, 2, number, 0));
    add(&r, tl_ir_store(ir, out, wanted, tl_ir_load(ir, x, tl_ir_inside(ir, x, from), from),
                        TL_LIST(at)));
    run(&r);
    for (int i = 1; i <= LENGTH; i++)
        assert_int_equal(element(&r, out, i - 1), i % 7 == 0       ? UNWRITTEN * 0x01010101
                                                  : 2 * i < LENGTH ? 2 * i + 1
                                                                   : 0);
}

/* ---- Threads and statements ---- */

IR_TEST(shuffles_move_every_type)
{
    rig r = start(ir, 1, 64);
    for (tl_type type = TL_BOOL; type <= TL_F64; type++) {
        tl_node *x = parameter(&r, "x", TL_SPACE_INPUT, type, 64);
        for (int i = 0; i < 64; i++)
            tl_scalar_store(type, memory_of(&r, x), i, corner(type, i % CORNERS));
        keep(&r, tl_ir_shuffle(ir, load(&r, x, r.thread), 5), r.thread, 64);
    }
    run(&r);
    for (tl_node **pair = r.buffers.at; pair < r.buffers.at + r.buffers.count; pair += 2)
        for (int i = 0; i < 64; i++)
            assert_int_equal(element(&r, pair[1], i), element(&r, pair[0], i ^ 5));
}

IR_TEST(shared_memory_passes_vectors_between_threads)
{
    enum { THREADS = 64, LENGTH = 4 * THREADS, OFFSET = 60 * 1024 }; /* needs the opt-in */
    rig r = start(ir, 1, THREADS);
    r.shared_bytes = OFFSET + LENGTH * sizeof(float);
    tl_node *x = counting_input(&r, TL_F32, LENGTH);
    tl_node *out = parameter(&r, "out", TL_SPACE_OUTPUT, TL_F32, LENGTH);
    tl_node *tile = tl_ir_buffer(ir, "tile", 9, TL_SPACE_SHARED, TL_F32, tl_dims(x));
    tl_node *lane = tl_ir_lane(ir, 4);
    tl_node *own = tl_ix_add(ir, tl_ix_affine(ir, 4, r.thread, 0), lane);
    tl_node *mirror = tl_ix_add(ir, tl_ix_affine(ir, -4, r.thread, LENGTH - 4), lane);
    tl_list steps = TL_LIST(store(&r, tile, own, load(&r, x, own)), tl_ir_barrier(ir),
                            store(&r, out, own, load(&r, tile, mirror)));
    add(&r, tl_ir_alloc(ir, tile, OFFSET, tl_ir_seq(ir, steps)));
    run(&r);
    for (int i = 0; i < LENGTH; i++)
        assert_int_equal(element(&r, out, i), element(&r, x, LENGTH - 4 - i / 4 * 4 + i % 4));
    assert_int_equal(ptx_wide_accesses(r.compiled.ptx, "st.shared"), 1);
    assert_int_equal(ptx_wide_accesses(r.compiled.ptx, "ld.shared"), 1);
}

/* Each thread steps a Fibonacci pair once per number below its own, and skips multiples of 3. */
IR_TEST(mutable_values_are_read_anew_and_pure_ones_once)
{
    enum { THREADS = 12 };
    rig r = start(ir, 1, THREADS);
    tl_node *x = counting_input(&r, TL_I32, THREADS), *seed = load(&r, x, r.thread);
    tl_node *out = parameter(&r, "out", TL_SPACE_OUTPUT, TL_I32, THREADS);
    tl_node *zero = tl_ix(ir, 0), *one = tl_ix(ir, 1), *three = tl_ix(ir, 3);
    tl_node *pair = tl_ir_buffer(ir, "pair", 9, TL_SPACE_PRIVATE, TL_I32, TL_LIST(tl_ix(ir, 2)));
    tl_node *a = load(&r, pair, zero), *b = load(&r, pair, one);
    tl_node *step =
        tl_ir_together(ir, TL_LIST(store(&r, pair, one, tl_ir_binary(ir, TL_IR_ADD, a, b)),
                                   store(&r, pair, zero, b)));
    tl_node *i = tl_ir_range(ir, "i", r.thread), *rest = tl_ir_range(ir, "rest", three);
    tl_node *k = tl_ir_range(ir, "k", tl_ix(ir, 2));
    tl_node *body =
        tl_ir_let(ir, rest, tl_ix_mod(ir, i, three), tl_ir_if(ir, tl_ix_lt(ir, zero, rest), step));
    tl_list steps = TL_LIST(tl_ir_for(ir, TL_LOOP_UNROLLED, k, store(&r, pair, k, seed)),
                            store(&r, pair, zero, tl_ir_binary(ir, TL_IR_SUB, a, seed)),
                            tl_ir_for(ir, TL_LOOP_SERIAL, i, body),
                            store(&r, out, r.thread, tl_ir_binary(ir, TL_IR_ADD, a, seed)));
    add(&r, tl_ir_alloc(ir, pair, 0, tl_ir_seq(ir, steps)));
    run(&r);
    static const int fibonacci[THREADS] = {0, 0, 1, 1, 1, 2, 3, 3, 5, 8, 8, 13};
    for (int t = 0; t < THREADS; t++)
        assert_int_equal(element(&r, out, t), (fibonacci[t] + 1) * (t + 1));
    assert_int_equal(occurrences(r.source, "= x_0["), 2); /* the first loop's does not dominate */
    assert_int_equal(occurrences(r.source, "#pragma unroll"), 1);
}

IR_TEST(no_name_can_break_the_text)
{
    static const char *const names[] = {"",     NULL, "int", "9", "M_PI", "a*/\n#error\\",
                                        "é__é", "v0"};
    rig r = start(ir, 1, 1);
    for (int i = 0; i < TL_COUNT(names); i++)
        add(&r, store(&r, parameter(&r, names[i], TL_SPACE_OUTPUT, TL_I32, 1), tl_ix(ir, 0),
                      tl_ir_int(ir, TL_I32, i)));
    run(&r);
    for (int i = 0; i < TL_COUNT(names); i++)
        assert_int_equal(element(&r, r.buffers.at[i], 0), i);
}

IR_TEST(deep_and_much_shared_expressions_give_text_of_linear_size)
{
    enum { DEPTH = 50000 };
    rig r = start(ir, 1, 1);
    tl_node *value = load(&r, counting_input(&r, TL_F32, 1), tl_ix(ir, 0));
    for (int i = 0; i < DEPTH; i++)
        value = tl_ir_binary(ir, TL_IR_MUL, value, value);
    keep(&r, value, tl_ix(ir, 0), 1);
    emit(&r);
    assert_in_range(strlen(r.source), DEPTH, 100 * DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_of_every_type_computes_what_the_ir_defines),
        cmocka_unit_test(constants_keep_every_bit),
        cmocka_unit_test(indices_are_narrow_only_where_every_step_fits),
        cmocka_unit_test(aligned_neighbours_move_16_bytes_at_a_time_and_tails_lane_by_lane),
        cmocka_unit_test(masks_and_positions_may_come_from_data),
        cmocka_unit_test(shuffles_move_every_type),
        cmocka_unit_test(shared_memory_passes_vectors_between_threads),
        cmocka_unit_test(mutable_values_are_read_anew_and_pure_ones_once),
        cmocka_unit_test(no_name_can_break_the_text),
        cmocka_unit_test(deep_and_much_shared_expressions_give_text_of_linear_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
