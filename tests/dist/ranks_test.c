/* Collectives among real MPI ranks, each of which runs every test. The argument names the device.
 */
#include "driver/tune/tune.h"
#include "tests/common/hand_plan.h"

#include <tenlo/mpi.h>
#include <tenlo/tenlo.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROOM = 512, UNTOUCHED = -77 };

static tl_device device;
static tl_transport mpi;
static tl_communicator *communicator;
static int rank, ranks, transfers;

/* Each program has one input and one output, of f64. */
static double x[ROOM], y[ROOM];
static void *device_x, *device_y;
static tl_context *cx;
static tl_program *program;

static const char *count_transfer(void *state, tl_collective collective, const void *from, void *to,
                                  size_t count, tl_dtype dtype)
{
    transfers++;
    return tl_mpi_run(state, collective, from, to, count, dtype);
}

/* A sanitizer would end the process at a huge request, and a system that overcommits grant it. */
static void *allocate_modestly(void *state, size_t bytes, size_t alignment)
{
    (void)state;
    return bytes >> 32 ? NULL : aligned_alloc(alignment, bytes);
}

static void release(void *state, void *memory)
{
    (void)state;
    free(memory);
}

static double given_by(int who, int64_t position)
{
    return (double)((position * 7 + (int64_t)who * 3) % 23 + who);
}

static double sum_at(int64_t position)
{
    double sum = 0;
    for (int who = 0; who < ranks; who++)
        sum += given_by(who, position);
    return sum;
}

static int start_afresh(void **state)
{
    (void)state;
    tl_context_free(cx);
    tl_program_free(program);
    cx = tl_context_create();
    program = NULL;
    for (int i = 0; i < ROOM; i++)
        x[i] = given_by(rank, i);
    return 0;
}

static tl_tensor *input(tl_dtype dtype, tl_shape shape)
{
    return tl_cast(cx, tl_input(cx, "x", TL_F64, shape), dtype);
}

static void compile(bool strict)
{
    expect_ok(
        tl_compile(cx, TL_OPTIONS(.device = device, .threads = 1, .strict = strict), &program));
}

static void compile_output(tl_tensor *result)
{
    tl_output(cx, "y", tl_cast(cx, result, TL_F64));
    compile(false);
}

static tl_status run(int64_t size)
{
    for (int i = 0; i < ROOM; i++)
        y[i] = UNTOUCHED;
    expect_ok(tl_device_write(device, device_x, x, sizeof x));
    expect_ok(tl_device_write(device, device_y, y, sizeof y));
    tl_status status = tl_run_with(program, (const void *[]){device_x}, &device_y,
                                   TL_RUN_OPTIONS(.symbols = &size, .communicator = communicator));
    if (!status)
        expect_ok(tl_device_read(device, y, device_y, sizeof y));
    return status;
}

#define assert_same(found, expected) assert_true((found) == (expected))

/* ---- Results ---- */

static void every_type_of_number_is_summed(void **state)
{
    (void)state;
    tl_tensor *given = input(TL_F64, TL_SHAPE(1, 5)), *rows[TL_F64];
    for (tl_dtype dtype = TL_I8; dtype <= TL_F64; dtype++)
        rows[dtype - TL_I8] = tl_cast(cx, tl_all_reduce(cx, tl_cast(cx, given, dtype)), TL_F64);
    compile_output(tl_concat(cx, (tl_list){rows, TL_F64}, 0));
    expect_ok(run(0));
    for (int i = 0; i < TL_F64 * 5; i++)
        assert_same(y[i], sum_at(i % 5));
}

static void every_size_of_element_is_gathered(void **state)
{
    (void)state;
    const tl_dtype dtypes[] = {TL_U8, TL_I16, TL_BF16, TL_F32, TL_I64};
    tl_tensor *given = input(TL_F64, TL_SHAPE(3)), *pieces[TL_COUNT(dtypes)];
    for (int i = 0; i < TL_COUNT(dtypes); i++)
        pieces[i] = tl_cast(cx, tl_all_gather(cx, tl_cast(cx, given, dtypes[i]), 0, ranks), TL_F64);
    compile_output(tl_concat(cx, (tl_list){pieces, TL_COUNT(pieces)}, 0));
    expect_ok(run(0));
    for (int i = 0; i < TL_COUNT(dtypes) * 3 * ranks; i++)
        assert_same(y[i], given_by(i / 3 % ranks, i % 3));
}

static void integers_wrap(void **state)
{
    (void)state;
    x[0] = 100;
    compile_output(tl_all_reduce(cx, input(TL_I8, TL_NONE)));
    expect_ok(run(0));
    assert_same(y[0], (int8_t)(100 * ranks));
}

/* Summed in f16, the first would lose its ones and the second overflow. NCCL needs `strict`. */
static void halves_are_summed_in_f32(void **state)
{
    (void)state;
    const double terms[][4] = {{2048, 1, 1, 0}, {60000, 60000, -60000, -60000}};
    const double sums[][4] = {{2048, 2048, 2050, 2050}, {60000, INFINITY, 60000, 0}};
    x[0] = terms[0][rank];
    x[1] = terms[1][rank];
    tl_output(cx, "y", tl_cast(cx, tl_all_reduce(cx, input(TL_F16, TL_SHAPE(2))), TL_F64));
    compile(device == TL_DEVICE_CUDA);
    expect_ok(run(0));
    assert_same(y[0], sums[0][ranks - 1]);
    assert_same(y[1], sums[1][ranks - 1]);
}

static void every_rank_and_run_gets_the_same_bits(void **state)
{
    (void)state;
    for (int i = 0; i < ROOM; i++)
        x[i] = exp(x[i] / 3) * sin(i + rank);
    compile_output(tl_all_reduce(cx, input(TL_F32, TL_SHAPE(ROOM))));
    expect_ok(run(0));
    double first[ROOM];
    memcpy(first, y, sizeof y);
    MPI_Bcast(first, ROOM, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    assert_memory_equal(first, y, sizeof y);
    expect_ok(run(0));
    assert_memory_equal(first, y, sizeof y);
}

static void pieces_are_joined_on_any_axis_and_at_any_size(void **state)
{
    (void)state;
    compile_output(tl_all_gather(cx, input(TL_F64, TL_SHAPE(2, tl_symbol(cx, "n"), 3)), -2, ranks));
    for (int n = 5; n >= 0; n -= 2 + (n == 3)) {
        expect_ok(run(n));
        for (int i = 0, piece = 3 * n; i < 2 * ranks * piece; i++)
            assert_same(y[i], given_by(i / piece % ranks, i / (piece * ranks) * piece + i % piece));
        assert_same(y[(int64_t)2 * ranks * 3 * n], UNTOUCHED);
    }
}

static void each_rank_gets_its_piece_of_the_sum(void **state)
{
    (void)state;
    compile_output(
        tl_reduce_scatter(cx, input(TL_BF16, TL_SHAPE(3, tl_symbol(cx, "n"))), 1, ranks));
    expect_ok(run((int64_t)5 * ranks));
    for (int i = 0; i < 3 * 5; i++)
        assert_same(y[i], sum_at((i / 5 * ranks + rank) * 5 + i % 5));
}

static void a_collective_of_constants_is_not_folded(void **state)
{
    (void)state;
    input(TL_F64, TL_NONE);
    tl_tensor *weights = tl_constant(cx, "w", TL_F64, TL_SHAPE(4), x);
    compile_output(tl_mul(cx, tl_all_reduce(cx, tl_neg(cx, weights)),
                          tl_cast(cx, tl_all_reduce(cx, tl_int(cx, 1)), TL_F64)));
    expect_ok(run(0));
    for (int i = 0; i < 4; i++)
        assert_same(y[i], -ranks * sum_at(i));
}

static void strided_ports_keep_their_gaps(void **state)
{
    (void)state;
    tl_output(cx, "y", tl_all_reduce(cx, input(TL_F64, TL_SHAPE(6))));
    tl_set_input_strides(cx, 0, TL_INTS(3));
    tl_set_output_strides(cx, 0, TL_INTS(2));
    compile(false);
    expect_ok(run(0));
    for (int i = 0; i < 12; i++)
        assert_same(y[i], i % 2 ? UNTOUCHED : sum_at((int64_t)i / 2 * 3));
}

/* Of one collective. NCCL does not use the transport, and the interpreter may fail at any step. */
static int transfers_per_run(void)
{
    return device == TL_DEVICE_CUDA ? 1 : device == TL_DEVICE_CPU ? 2 : 4;
}

static void a_handshake_is_one_transfer(void **state)
{
    (void)state;
    compile_output(tl_all_reduce(cx, input(TL_F64, TL_SHAPE(4))));
    expect_ok(run(0));
    transfers = 0;
    expect_ok(run(0));
    assert_int_equal(transfers, transfers_per_run());
    assert_same(y[3], sum_at(3));
}

static bool is_last(void)
{
    return rank == ranks - 1;
}

static void a_rank_may_also_run_its_program_on_another_communicator(void **state)
{
    (void)state;
    compile_output(tl_all_reduce(cx, input(TL_F64, TL_SHAPE(4))));
    expect_ok(run(0));
    if (is_last()) {
        tl_communicator *all = communicator;
        expect_ok(
            tl_communicator_create(NULL, TL_COMMUNICATOR_OPTIONS(.device = device), &communicator));
        expect_ok(run(0));
        assert_same(y[3], x[3]);
        tl_communicator_free(communicator);
        communicator = all;
    }
    transfers = 0;
    expect_ok(run(0));
    assert_int_equal(transfers, transfers_per_run());
    assert_same(y[3], sum_at(3));
}

/* ---- Mistakes, of which every rank must hear ---- */

static void shapes_must_agree(void **state)
{
    (void)state;
    compile_output(tl_all_reduce(cx, input(TL_F32, is_last() ? TL_SHAPE(6, 4) : TL_SHAPE(4, 6))));
    char words[128];
    snprintf(words, sizeof words, "of f32[4, 6], but rank %d has all_reduce number 0, of f32[6, 4]",
             ranks - 1);
    expect_refusal(run(0), TL_ERR_SHAPE, words);
    expect_refusal(run(0), TL_ERR_SHAPE, words);
}

static void a_rank_without_collectives_is_noticed(void **state)
{
    (void)state;
    tl_tensor *given = input(TL_F64, TL_SHAPE(4));
    compile_output(is_last() ? tl_neg(cx, given) : tl_all_reduce(cx, given));
    expect_refusal(run(0), TL_ERR_SHAPE, "has 0 collectives");
}

static void like_collectives_cannot_cross(void **state)
{
    (void)state;
    tl_tensor *given = input(TL_F64, TL_SHAPE(4));
    tl_tensor *a = tl_all_reduce(cx, given), *b = tl_all_reduce(cx, tl_neg(cx, given));
    compile_output(tl_concat(cx, is_last() ? TL_LIST(b, a) : TL_LIST(a, b), 0));
    tl_status status = run(0);
    if (status)
        expect_refusal(status, TL_ERR_SHAPE, "all_reduce number 1");
    else
        assert_same(y[1], is_last() ? -sum_at(1) : sum_at(1));
}

static void a_size_may_not_change_on_one_rank_alone(void **state)
{
    (void)state;
    compile_output(tl_all_reduce(cx, input(TL_F64, TL_SHAPE(tl_symbol(cx, "n")))));
    expect_ok(run(4));
    expect_refusal(run(4 + is_last()), TL_ERR_SHAPE, "of f64[5]");
    expect_ok(run(7));
    assert_same(y[6], sum_at(6));
}

static void a_size_must_divide(void **state)
{
    (void)state;
    compile_output(tl_reduce_scatter(cx, input(TL_F64, TL_SHAPE(tl_symbol(cx, "n"))), 0, ranks));
    expect_refusal(run(ranks + is_last()), TL_ERR_SHAPE, "does not divide among");
}

static void the_ranks_must_be_as_many_as_the_program_says(void **state)
{
    (void)state;
    compile_output(tl_all_gather(cx, input(TL_F64, TL_SHAPE(2)), 0, ranks + is_last()));
    expect_refusal(run(0), TL_ERR_SHAPE, "ranks, but the communicator has");
}

static void a_refused_call_fails_all_even_after_good_runs(void **state)
{
    (void)state;
    compile_output(tl_all_reduce(cx, input(TL_F64, TL_SHAPE(4))));
    expect_ok(run(0));
    const tl_run_options *options = TL_RUN_OPTIONS(.communicator = communicator);
    const void *inputs[] = {device_x}, *missing[] = {NULL};
    char words[64];
    snprintf(words, sizeof words, "on rank %d: input 0 (x)", ranks - 1);
    expect_refusal(tl_run_with(program, is_last() ? missing : inputs, &device_y, options),
                   TL_ERR_ARGUMENT, words);
    expect_refusal(tl_run_with(is_last() ? NULL : program, inputs, &device_y, options),
                   TL_ERR_ARGUMENT, "the program to run is NULL");
    expect_ok(run(0));
    assert_same(y[3], sum_at(3));
}

static void so_does_a_workspace_that_one_rank_cannot_have(void **state)
{
    (void)state;
    tl_tensor *i = tl_index(cx, "i", tl_symbol(cx, "n"));
    tl_tensor *stored = tl_scan(cx, TL_SUM, tl_cast(cx, tl_compute(cx, TL_LIST(i), i), TL_F64), 0);
    tl_tensor *total = tl_add(cx, input(TL_F64, TL_NONE), tl_sum(cx, stored, TL_ALL_AXES, false));
    compile_output(tl_all_reduce(cx, total));
    expect_refusal(run(is_last() ? (int64_t)1 << 44 : 1), TL_ERR_MEMORY, "on rank");
    expect_ok(run(1));
    assert_same(y[0], sum_at(0));
}

static void so_does_an_index_out_of_range(void **state)
{
    (void)state;
    tl_tensor *given = input(TL_F64, TL_SHAPE(4));
    tl_tensor *taken = is_last() ? tl_gather(cx, given, tl_cast(cx, given, TL_I32), 0) : given;
    compile_output(tl_all_reduce(cx, taken));
    memset(x, 0, sizeof x);
    x[2] = 4;
    expect_refusal(run(0), TL_ERR_INDEX, "gather: the index 4 is out of range");
    x[2] = 2;
    expect_ok(run(0));
    assert_same(y[2], 2 * ranks);
}

static void options_must_agree(void **state)
{
    (void)state;
    tl_communicator *other;
    expect_refusal(
        tl_communicator_create(&mpi, TL_COMMUNICATOR_OPTIONS(.use_sharp = is_last()), &other),
        TL_ERR_SHAPE, "has the CPU with SHARP");
    assert_null(other);
}

/* ---- Tuning. A run takes a second more for each doubling away from the best side of a tile. ----
 */

typedef struct lab {
    int best_side, candidates;
    double clock;
} lab;

static int side_in(const char *steps)
{
    return (int)strtol(strstr(steps, " by ") + strlen(" by "), NULL, 10);
}

static double read_clock(void *state)
{
    return ((lab *)state)->clock;
}

static tl_status run_in_lab(void *state, const tl_tune_run *r)
{
    lab *l = state;
    l->clock += 1 + fabs(log2((double)side_in(r->steps) / l->best_side));
    return tl_run(r->program, r->inputs, r->outputs);
}

static bool note_progress(void *state, const tl_tune_progress *progress)
{
    ((lab *)state)->candidates = progress->candidates;
    return true;
}

static void ranks_share_out_candidates_and_adopt_the_winner(void **state)
{
    (void)state;
    tl_tensor *given = tl_input(cx, "x", TL_F32, TL_SHAPE(300, 270));
    tl_output(cx, "y", tl_all_reduce(cx, tl_sqrt(cx, tl_transpose(cx, given, 0, 1))));
    const tl_options *options = TL_OPTIONS(.threads = 1, .arch = "x86-64");
    const char *text;
    expect_ok(tl_emit(cx, options, TL_STAGE_SCHEDULE, &text));
    lab l = {.best_side = side_in(text) / 4};
    tl_tune_options tuning =
        *TL_TUNE_OPTIONS(.no_store = true, .progress = note_progress, .state = &l);
    const tl_lab in_lab = {read_clock, run_in_lab, &l};
    expect_ok(tl_tune_in(&in_lab, cx, options, 1e6, &tuning, &text));
    int alone = l.candidates;

    tuning.communicator = communicator;
    expect_ok(tl_tune_in(&in_lab, cx, options, 1e6, &tuning, &text));
    assert_int_equal(side_in(text), l.best_side);
    assert_true(ranks == 1 ? l.candidates == alone : l.candidates < alone);
    expect_refusal(tl_tune_in(&in_lab, cx, options, is_last() ? -1 : 1, &tuning, &text),
                   TL_ERR_ARGUMENT, "cannot tune for -1 seconds");
}

#define TEST(name) cmocka_unit_test_setup(name, start_afresh)

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    device = strcmp(argv[1], "cpu") == 0    ? TL_DEVICE_CPU
             : strcmp(argv[1], "cuda") == 0 ? TL_DEVICE_CUDA
                                            : TL_DEVICE_REFERENCE;
    mpi = tl_mpi_transport(MPI_COMM_WORLD);
    mpi.run = count_transfer;
    rank = mpi.rank;
    ranks = mpi.ranks;
    if (tl_set_allocator(&(tl_allocator){allocate_modestly, release, NULL}) ||
        tl_communicator_create(&mpi, TL_COMMUNICATOR_OPTIONS(.device = device), &communicator) ||
        tl_communicator_alloc(communicator, sizeof x, &device_x) ||
        tl_communicator_alloc(communicator, sizeof y, &device_y)) {
        fprintf(stderr, "%s\n", tl_last_error());
        return EXIT_FAILURE;
    }
    const struct CMUnitTest results[] = {
        TEST(every_type_of_number_is_summed),
        TEST(every_size_of_element_is_gathered),
        TEST(integers_wrap),
        TEST(halves_are_summed_in_f32),
        TEST(every_rank_and_run_gets_the_same_bits),
        TEST(pieces_are_joined_on_any_axis_and_at_any_size),
        TEST(each_rank_gets_its_piece_of_the_sum),
        TEST(a_collective_of_constants_is_not_folded),
        TEST(strided_ports_keep_their_gaps),
        TEST(a_handshake_is_one_transfer),
        TEST(a_rank_may_also_run_its_program_on_another_communicator),
    };
    const struct CMUnitTest mistakes[] = {
        TEST(shapes_must_agree),
        TEST(a_rank_without_collectives_is_noticed),
        TEST(like_collectives_cannot_cross),
        TEST(a_size_may_not_change_on_one_rank_alone),
        TEST(a_size_must_divide),
        TEST(the_ranks_must_be_as_many_as_the_program_says),
        TEST(a_refused_call_fails_all_even_after_good_runs),
        TEST(so_does_a_workspace_that_one_rank_cannot_have),
        TEST(options_must_agree),
    };
    /* A GPU's run returns before its indices are checked. */
    const struct CMUnitTest late_mistakes[] = {TEST(so_does_an_index_out_of_range)};
    const struct CMUnitTest tuning[] = {TEST(ranks_share_out_candidates_and_adopt_the_winner)};
    int failures = cmocka_run_group_tests(results, NULL, NULL);
    if (ranks > 1)
        failures += cmocka_run_group_tests(mistakes, NULL, NULL);
    if (ranks > 1 && device != TL_DEVICE_CUDA)
        failures += cmocka_run_group_tests(late_mistakes, NULL, NULL);
    if (device == TL_DEVICE_CPU)
        failures += cmocka_run_group_tests(tuning, NULL, NULL);
    tl_context_free(cx);
    tl_program_free(program);
    tl_communicator_free(communicator);
    MPI_Finalize();
    return failures;
}
