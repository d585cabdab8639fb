/* Saving and loading programs. TENLO_TEST_DEVICE=cuda makes the round trips on a GPU. */
#include "runtime/image.h"
#include "runtime/program.h"
#include "support/cpu.h"
#include "tests/common/dice.h"
#include "tests/common/ledger.h"
#include "tests/common/trial.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROOM = 4096, COLUMNS = 40 };

static tl_device device;
static char folder[] = "/tmp/tenlo-saved-XXXXXX", path[64];

static void succeeds(tl_status status)
{
    if (status)
        fail_msg("%s", tl_last_error());
}

static void assert_refused(tl_status status, tl_status expected, const char *words)
{
    assert_int_equal(status, expected);
    if (!strstr(tl_last_error(), words))
        fail_msg("'%s' lacks '%s'", tl_last_error(), words);
}

/* ---- Programs with the input x: f32[n, COLUMNS], and one output ---- */

static tl_context *begin(tl_tensor **x)
{
    if (device == TL_DEVICE_CPU && !TENLO_WITH_LLVM)
        skip();
    tl_context *cx = tl_context_create();
    *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "n"), COLUMNS));
    return cx;
}

static tl_program *compiled(tl_context *cx)
{
    tl_program *program;
    succeeds(tl_compile(cx, TL_OPTIONS(.device = device, .threads = 2), &program));
    tl_context_free(cx);
    return program;
}

/* The weights are computed, so the program has a setup. */
static tl_tensor *times_weights(tl_context *cx, tl_tensor *x)
{
    float weights[COLUMNS * COLUMNS];
    for (int i = 0; i < TL_COUNT(weights); i++)
        weights[i] = (float)(i % 7 - 3) / 16;
    tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(COLUMNS, COLUMNS), weights);
    return tl_matmul(cx, x, tl_sin(cx, w));
}

static tl_program *layer(void)
{
    tl_tensor *x;
    tl_context *cx = begin(&x);
    tl_output(cx, "y", tl_relu(cx, times_weights(cx, x)));
    return compiled(cx);
}

static void *give_memory(void *state, int output, const tl_port *port)
{
    (void)output;
    assert_in_range(port->bytes, 1, ROOM * sizeof(float));
    return state;
}

static void run(const tl_program *program, int64_t n, float result[ROOM])
{
    void *in, *out;
    for (int i = 0; i < ROOM; i++)
        result[i] = (float)(i % 11) - 3;
    succeeds(tl_device_alloc(device, ROOM * sizeof(float), &in));
    succeeds(tl_device_alloc(device, ROOM * sizeof(float), &out));
    succeeds(tl_device_write(device, in, result, ROOM * sizeof(float)));
    succeeds(tl_device_write(device, out, result, ROOM * sizeof(float)));
    succeeds(tl_run_with(program, (const void *[]){tl_program_updated_input(program, 0) ? in : out},
                         &out,
                         TL_RUN_OPTIONS(.symbols = &n, .allocate = give_memory, .state = out)));
    succeeds(tl_device_read(device, result, out, ROOM * sizeof(float)));
    tl_device_free(device, in);
    tl_device_free(device, out);
}

/* Frees the program first, and returns what is loaded in its place. */
static tl_program *round_trip(tl_program *program)
{
    static const int64_t sizes[] = {1, 37};
    float before[TL_COUNT(sizes)][ROOM], after[ROOM];
    for (int i = 0; i < TL_COUNT(sizes); i++)
        run(program, sizes[i], before[i]);
    assert_true(before[0][1] != -2); /* the run wrote it */
    succeeds(tl_program_save(program, path));
    tl_program_free(program);

    void *bytes;
    size_t count;
    succeeds(tl_program_load(path, NULL, &program));
    succeeds(tl_program_save_bytes(program, &bytes, &count));
    tl_program_free(program);
    succeeds(tl_program_load_bytes(bytes, count, NULL, &program));
    memset(bytes, 0, count);
    tl_device_free(TL_DEVICE_CPU, bytes);

    assert_int_equal(tl_program_device(program), device);
    for (int i = 0; i < TL_COUNT(sizes); i++) {
        run(program, sizes[i], after);
        assert_memory_equal(before[i], after, sizeof after);
    }
    return program;
}

/* ---- Round trips ---- */

static void symbols_and_weights_survive(void **state)
{
    (void)state;
    tl_program *program = layer();
    assert_true(program->plan.setup_count > 0);
    int launches = tl_program_launch_count(program);
    program = round_trip(program);
    assert_int_equal(program->plan.setup_count, 0);
    assert_int_equal(tl_program_launch_count(program), launches);
    assert_string_equal(tl_program_symbol(program, 0), "n");
    assert_int_equal(tl_program_updated_input(program, 0), -1);
    tl_program_free(program);
}

static void an_output_in_place_calls_the_maths_library(void **state)
{
    (void)state;
    tl_tensor *x;
    tl_context *cx = begin(&x);
    tl_output(cx, "y", tl_cast(cx, tl_sin(cx, tl_cast(cx, x, TL_F64)), TL_F32));
    tl_set_output_in_place(cx, 0, 0);
    tl_program *program = round_trip(compiled(cx));
    assert_int_equal(tl_program_updated_input(program, 0), 0);
    float y[ROOM];
    run(program, 1, y);
    assert_float_equal(y[0], sin(-3), 1e-6);
    tl_program_free(program);
}

static void next_state(void *user, tl_context *cx, tl_iteration *iteration)
{
    (void)user;
    iteration->state[0] = tl_tanh(cx, times_weights(cx, iteration->state[0]));
}

static void loops_and_computed_sizes_survive(void **state)
{
    (void)state;
    tl_tensor *x, *last;
    tl_context *cx = begin(&x);
    tl_loop(cx, TL_LOOP_OPTIONS(.count = tl_int(cx, 3), .initial = TL_LIST(x), .body = next_state),
            &last);
    tl_tensor *seven = tl_at(cx, x, TL_LIST(tl_int(cx, 0), tl_int(cx, 10)));
    tl_extent kept = tl_computed_extent(cx, tl_cast(cx, seven, TL_I64));
    tl_output(cx, "y", tl_slice(cx, last, 1, 0, kept, 1));
    tl_program_free(round_trip(compiled(cx)));
}

static void threads_are_those_asked_for(void **state)
{
    (void)state;
    tl_program *program = layer();
    succeeds(tl_program_save(program, path));
    tl_program_free(program);
    for (int threads = 0; threads <= 3; threads++) {
        succeeds(tl_program_load(path, TL_OPTIONS(.threads = threads), &program));
        assert_int_equal(tl_program_thread_count(program), threads ? threads : 2);
        tl_program_free(program);
    }
    assert_refused(tl_program_load(path, TL_OPTIONS(.threads = -1), &program), TL_ERR_ARGUMENT,
                   "threads is -1");
}

static void large_weights_stay_in_the_file_only_if_asked(void **state)
{
    (void)state;
    enum { ROWS = 1 << 14 };
    tl_tensor *x;
    tl_context *cx = begin(&x);
    static float table[ROWS][COLUMNS];
    table[3][0] = 42;
    tl_notation(cx, "output y[i, j] = table[i64(abs(x[i, 0])), j]", "x, table",
                TL_LIST(x, tl_constant(cx, "table", TL_F32, TL_SHAPE(ROWS, COLUMNS), table)));
    tl_program *program = compiled(cx);
    succeeds(tl_program_save(program, path));
    for (int maps = 0; maps < 2; maps++) {
        tl_program_free(program);
        succeeds(tl_program_load(path, TL_OPTIONS(.map_weights = maps), &program));
        assert_int_equal(program->files.count, maps);
        succeeds(tl_program_save(program, path)); /* over the file that it may be reading */
        float y[ROOM];
        run(program, 1, y);
        assert_true(y[0] == 42);
    }
    tl_program_free(program);
}

static void a_save_keeps_links_and_permissions(void **state)
{
    (void)state;
    char link[sizeof path];
    struct stat facts;
    tl_program *program = layer();
    snprintf(link, sizeof link, "%s/latest", folder);
    assert_int_equal(fclose(fopen(path, "w")) | chmod(path, 0640) | symlink(path, link), 0);
    succeeds(tl_program_save(program, link));
    assert_true(lstat(link, &facts) == 0 && S_ISLNK(facts.st_mode));
    assert_true(stat(path, &facts) == 0 && facts.st_size > 0);
    assert_int_equal(facts.st_mode & ACCESSPERMS, 0640);
    unlink(link);
    snprintf(link, sizeof link, "%s/absent/", folder);
    assert_refused(tl_program_save(program, link), TL_ERR_FILE, "it is a folder");
    tl_program_free(program);
}

/* ---- The tables that no file in tests/released can hold ---- */

static void compare_tables(void *arena)
{
    static const char version_6[] =
        "\6\1\0\0\0\0\0\0\5\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\1\1\1\153\200\1\2\1\1\1\12\2\3\4\0"
        "\0\0\5\6\0\0\0\7\10\0\0\0\1\11\13\1\2\3\4\5\6\7\10\1\0\14\0\0\0\0\15\0\0\0\0\16\0\0\0"
        "\377\377\377\377\17\17\200\200\200\200\200\200\200\360\77\200\200\200\200\200\200\200"
        "\200\100\0\1\0\20\3\1\1\0\1\2\3\0\0\1\4\0\5\1\1\1\2\1\1\160\11\2\3\4\0\0\0\0\0\0\0\0\0\0"
        "\0\0\0\0\5\1\6\7\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\10\11\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
        "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
    tl_plan_port port = {.name = "p",
                         .dtype = TL_F16,
                         .rank = 2,
                         .dims = {3, 4},
                         .bytes = 5,
                         .is_strided = true,
                         .strides = {6, 7},
                         .partner = 8,
                         .computed_axes = 9};
    tl_plan_tensor_map map = {.argument = 1,
                              .dtype = TL_BF16,
                              .rank = 2,
                              .sizes = {3, 4},
                              .strides = {5, 6},
                              .box = {7, 8}};
    tl_plan_product product = {
        .operand_type = TL_F16,
        .result_type = TL_F32,
        .batch = 1,
        .m = 2,
        .n = 3,
        .k = 4,
        .a = {.argument = 5, .offset = 6, .row_stride = 7, .batch_stride = 8, .transposed = true},
        .b.offset = 12,
        .c.offset = 13,
        .d.offset = 14,
        .bias = -1,
        .workspace_bytes = 15,
        .alpha = 0.5,
        .beta = 2,
        .relu = true,
        .algorithm = 16};
    tl_plan_kernel kernel = {.name = "k",
                             .block_threads = 128,
                             .local_bytes = 2,
                             .tensor_map_count = 1,
                             .tensor_maps = &map,
                             .product = &product,
                             .collective = 3,
                             .awaits_earlier = true};
    tl_plan_launch launch = {
        .kernel = 2, .tasks = 3, .may_be_small = true, .is_large = 4, .offset = 5};
    tl_plan_collective collective = {.kind = TL_ALL_GATHER, .number = 2, .source = port};
    tl_image image = {.plan = {.device = TL_DEVICE_CUDA,
                               .matrix_uses = 5,
                               .kernel_count = 1,
                               .kernels = &kernel,
                               .launch_count = 1,
                               .launches = &launch,
                               .collective_count = 1,
                               .collectives = &collective}};
    tl_bytes expected = tl_image_write(arena, &image);
    image = tl_image_read(arena, (tl_bytes){version_6, sizeof version_6 - 1});
    tl_bytes found = tl_image_write(arena, &image);
    assert_int_equal(found.count, expected.count);
    assert_memory_equal(found.at, expected.at, found.count);
}

static void tables_for_gpus_and_ranks_are_still_read(void **state)
{
    (void)state;
    tl_arena arena = {0};
    succeeds(tl_protect(&arena, compare_tables, &arena));
    tl_arena_free(&arena);
}

/* ---- Refusals ---- */

static void assert_bytes_refused(const void *bytes, size_t count, tl_status status,
                                 const char *words)
{
    tl_program *program;
    assert_refused(tl_program_load_bytes(bytes, count, NULL, &program), status, words);
    assert_null(program);
}

static void any_damage_is_found(void **state)
{
    (void)state;
    tl_program *program = layer();
    char *bytes;
    size_t count;
    succeeds(tl_program_save_bytes(program, (void **)&bytes, &count));
    tl_program_free(program);
    seed_range seeds = seeds_to_try(2000);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        int at = seed < 128 ? (int)seed : roll(&d, 0, (int64_t)count - 1);
        char flip = (char)(1 << roll(&d, 0, 7));
        bytes[at] = (char)(bytes[at] ^ flip);
        tl_status status = tl_program_load_bytes(bytes, count, NULL, &program);
        if (program || (status != TL_ERR_FILE && at != strlen("tenlo saved ")))
            fail_msg("seed %d: a flip in byte %d gave the status %d", (int)seed, at, status);
        bytes[at] = (char)(bytes[at] ^ flip);
        assert_bytes_refused(bytes, (size_t)at, TL_ERR_FILE, at < 12 ? "not a saved" : "cut short");
    }
    bytes[count - 1] ^= 1;
    assert_bytes_refused(bytes, count, TL_ERR_FILE, "it is damaged: its checksum is wrong");
    bytes[strlen("tenlo saved ")] = '2';
    assert_bytes_refused(bytes, count, TL_ERR_UNSUPPORTED, "format 2, of a later release");
    tl_device_free(TL_DEVICE_CPU, bytes);
}

static void code_for_another_cpu_is_refused(void **state)
{
    (void)state;
    tl_program *program = layer(), *loaded;
    bool is_arm = program->plan.arch[0] == 'a';
    program->plan.cpu_features = TL_CPU_X86_V3 | TL_CPU_ARM_DOT;
    succeeds(tl_program_save(program, path));
    assert_refused(tl_program_load(path, NULL, &loaded), TL_ERR_UNSUPPORTED,
                   "this CPU lacks some of those instructions");
    program->plan.arch = is_arm ? "x86-64" : "aarch64";
    succeeds(tl_program_save(program, path));
    assert_refused(tl_program_load(path, NULL, &loaded), TL_ERR_UNSUPPORTED,
                   is_arm ? "for x86-64, and this CPU is" : "for aarch64, and this CPU is");
    tl_program_free(program);
}

static int files_in_folder(void)
{
    int count = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    if (listing)
        closedir(listing);
    return count;
}

static void a_failed_save_leaves_the_old_file(void **state)
{
    (void)state;
    tl_program *program = layer(), *loaded;
    succeeds(tl_program_save(program, path));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    tl_status status = tl_program_save(program, path);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_refused(status, TL_ERR_FILE, "cannot write");
    assert_refused(tl_program_save(program, folder), TL_ERR_FILE, "it is a folder");
    succeeds(tl_program_load(path, NULL, &loaded));
    assert_int_equal(files_in_folder(), 1);
    tl_program_free(loaded);
    tl_program_free(program);
}

static void wrong_arguments_are_refused(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_input(cx, "x", TL_F32, TL_NONE));
    tl_program *program, *loaded;
    succeeds(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program));
    assert_refused(tl_program_save(program, path), TL_ERR_UNSUPPORTED, "interpreter");
    assert_refused(tl_program_save(program, NULL), TL_ERR_ARGUMENT, "path");
    assert_refused(tl_program_save(NULL, path), TL_ERR_ARGUMENT, "NULL");
    assert_refused(tl_program_save_bytes(program, NULL, NULL), TL_ERR_ARGUMENT, "NULL");
    assert_refused(tl_program_load(NULL, NULL, &loaded), TL_ERR_ARGUMENT, "path");
    assert_refused(tl_program_load(path, NULL, NULL), TL_ERR_ARGUMENT, "NULL");
    assert_refused(tl_program_load(folder, NULL, &loaded), TL_ERR_FILE, "is a folder");
    assert_bytes_refused(NULL, 1, TL_ERR_ARGUMENT, "NULL");
    assert_bytes_refused(NULL, 0, TL_ERR_FILE, "not a saved program");
    tl_program_free(program);
    tl_context_free(cx);
}

static void running_out_of_memory_leaks_nothing(void **state)
{
    (void)state;
    tl_program *program = layer();
    succeeds(tl_program_save(program, path));
    tl_program_free(program);
    tl_status status = TL_ERR_MEMORY;
    for (long request = 1; status; request++) {
        ledger l = {.fail_at = request};
        open_ledger(&l);
        status = tl_program_load(path, TL_OPTIONS(.threads = 1), &program);
        if (!status)
            status = tl_program_save(program, path);
        tl_program_free(program);
        close_ledger(&l);
        assert_int_equal(status, l.refusals ? TL_ERR_MEMORY : TL_OK);
    }
}

int main(void)
{
    const char *asked = getenv("TENLO_TEST_DEVICE");
    device = asked && strcmp(asked, "cuda") == 0 ? TL_DEVICE_CUDA : TL_DEVICE_CPU;
    if (!mkdtemp(folder))
        return 1;
    snprintf(path, sizeof path, "%s/program.tenlo", folder);
    const struct CMUnitTest round_trips[] = {
        cmocka_unit_test(symbols_and_weights_survive),
        cmocka_unit_test(an_output_in_place_calls_the_maths_library),
        cmocka_unit_test(loops_and_computed_sizes_survive),
    };
    const struct CMUnitTest on_a_cpu[] = {
        cmocka_unit_test(threads_are_those_asked_for),
        cmocka_unit_test(large_weights_stay_in_the_file_only_if_asked),
        cmocka_unit_test(a_save_keeps_links_and_permissions),
        cmocka_unit_test(tables_for_gpus_and_ranks_are_still_read),
        cmocka_unit_test(any_damage_is_found),
        cmocka_unit_test(code_for_another_cpu_is_refused),
        cmocka_unit_test(a_failed_save_leaves_the_old_file),
        cmocka_unit_test(wrong_arguments_are_refused),
        cmocka_unit_test(running_out_of_memory_leaks_nothing),
    };
    int failures = cmocka_run_group_tests(round_trips, NULL, NULL);
    if (device == TL_DEVICE_CPU)
        failures += cmocka_run_group_tests(on_a_cpu, NULL, NULL);
    unlink(path);
    rmdir(folder);
    return failures;
}
