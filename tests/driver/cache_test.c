/* The compile cache. Its log says what happened. */
#include "frontend/dsl/context.h"
#include "tests/common/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROWS = 3, SIZE = 37, LINE = 512 };

static const char pattern[] = "/tmp/tenlo_cache_XXXXXX";
static char folder[sizeof pattern];
static char heard[2 * LINE]; /* the log's verbs in the last compile */
static char last_path[LINE];

static void listen_to(void *state, tl_log_level level, const char *message)
{
    (void)state, (void)level;
    char verb[16];
    if (sscanf(message, "cache: %15s %511s", verb, last_path) == 2)
        snprintf(heard + strlen(heard), LINE, "%s%s", *heard ? " " : "", verb);
}

static int enter(void **state)
{
    (void)state;
    tl_set_logger(listen_to, NULL);
    return !mkdtemp(memcpy(folder, pattern, sizeof pattern)) || chdir(folder) ||
           setenv("XDG_CACHE_HOME", folder, true);
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *walk)
{
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static int leave(void **state)
{
    (void)state;
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

/* y = x @ w + bias[0], or its negative, over a symbolic number of rows. */
typedef struct model {
    float last_weight, bias;
    bool negates;
    const char *output_name;
} model;

static tl_tensor *keep(void *negates, tl_context *cx, tl_tensor *const *inputs, tl_list at)
{
    tl_tensor *element = tl_at(cx, inputs[0], at);
    return *(bool *)negates ? tl_neg(cx, element) : element;
}

static tl_context *describe(model m, float w[SIZE][SIZE])
{
    for (int i = 0; i < SIZE * SIZE; i++)
        w[i / SIZE][i % SIZE] = (float)(i % 7);
    w[SIZE - 1][SIZE - 1] = m.last_weight;
    tl_context *cx = tl_context_create();
    tl_register_rule(
        cx, TL_RULE(.name = "keep", .input_count = 1, .element = keep, .state = &m.negates));
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "rows"), SIZE));
    tl_tensor *y = tl_matmul(cx, x, tl_constant(cx, "w", TL_F32, TL_SHAPE(SIZE, SIZE), w));
    y = tl_add(cx, y, tl_constant(cx, "bias", TL_F32, TL_SHAPE(1), &m.bias));
    tl_output(cx, m.output_name ? m.output_name : "y", tl_apply(cx, "keep", TL_LIST(y)));
    return cx;
}

/* Without assertions, so that a child process can use it. */
static bool is_right(model m, const tl_options *options)
{
    float w[SIZE][SIZE], x[ROWS][SIZE], y[ROWS][SIZE];
    for (int i = 0; i < ROWS * SIZE; i++)
        x[i / SIZE][i % SIZE] = (float)(i % 5 + 1);
    tl_context *cx = describe(m, w);
    tl_program *program;
    heard[0] = '\0';
    tl_compile(cx, options, &program);
    tl_context_free(cx);
    tl_port port;
    const int64_t rows = ROWS;
    bool right = !tl_run_with(program, (const void *[]){x}, (void *[]){y},
                              TL_RUN_OPTIONS(.symbols = &rows)) &&
                 !tl_program_output(program, 0, &rows, &port) &&
                 strcmp(port.name, m.output_name ? m.output_name : "y") == 0;
    tl_program_free(program);
    for (int i = 0; right && i < ROWS * SIZE; i++) {
        float sum = m.bias;
        for (int k = 0; k < SIZE; k++)
            sum += x[i / SIZE][k] * w[k][i % SIZE];
        right = y[i / SIZE][i % SIZE] == (m.negates ? -sum : sum);
    }
    return right;
}

#define CACHED(...) TL_OPTIONS(.cache = true, __VA_ARGS__)
#define PLAIN ((model){0})
#define COMPILES(model, options, verbs)                                                            \
    do {                                                                                           \
        assert_true(is_right(model, options));                                                     \
        assert_string_equal(heard, verbs);                                                         \
    } while (0)

static size_t count_files(const char *paths)
{
    glob_t found = {0};
    glob(paths, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static off_t size_of(const char *path)
{
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_size;
}

static void a_library_caches_only_when_asked(void **state)
{
    (void)state;
    COMPILES(PLAIN, NULL, "");
    assert_int_equal(count_files("*"), 0);
    COMPILES(PLAIN, CACHED(), "wrote");
    assert_int_equal(count_files("tenlo/programs/*"), 1);
    COMPILES(PLAIN, CACHED(), "read");
    COMPILES(PLAIN, NULL, "");
}

static void whatever_shapes_the_code_is_in_the_key(void **state)
{
    (void)state;
    const model models[] = {
        PLAIN, {.last_weight = 1}, {.bias = 1}, {.negates = true}, {.output_name = "z"}};
    const tl_options *options[] = {CACHED(.threads = 1),
                                   CACHED(.threads = 3),
                                   CACHED(.threads = 1, .strict = true),
                                   CACHED(.threads = 1, .approximate = true),
                                   CACHED(.threads = 1, .arch = "x86-64"),
                                   CACHED(.threads = 1, .schedule = "tenlo schedule 1\n")};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < TL_COUNT(models); i++)
            COMPILES(models[i], options[0], round ? "read" : "wrote");
        for (int i = 1; i < TL_COUNT(options); i++)
            COMPILES(PLAIN, options[i], round ? "read" : "wrote");
    }
}

static void an_entry_holds_no_weights(void **state)
{
    (void)state;
    enum { COUNT = 1 << 18 };
    float *weights = calloc(COUNT, sizeof *weights);
    weights[1] = 1;
    tl_context *cx = tl_context_create();
    tl_output(cx, "y",
              tl_add(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(COUNT)),
                     tl_constant(cx, "w", TL_F32, TL_SHAPE(COUNT), weights)));
    tl_program *program;
    assert_int_equal(tl_compile(cx, CACHED(), &program), TL_OK);
    assert_true(size_of(last_path) < COUNT / 4);
    tl_program_free(program);
    tl_context_free(cx);
    free(weights);
}

/* The outputs are the weights and two prefixes of them, which are copies if there is no file. */
static void expect_prefixes(tl_mapping *file, const float *weights, const char *verbs)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "whole", tl_constant_from(cx, file, "a", TL_F32, TL_SHAPE(SIZE), weights));
    tl_output(cx, "start", tl_constant_from(cx, file, "b", TL_F32, TL_SHAPE(2), weights));
    tl_output(cx, "more", tl_constant_from(cx, file, "c", TL_F32, TL_SHAPE(3), weights));
    tl_program *program;
    float whole[SIZE], start[2], more[3];
    heard[0] = '\0';
    assert_int_equal(tl_compile(cx, CACHED(), &program), TL_OK);
    assert_string_equal(heard, verbs);
    assert_int_equal(tl_run(program, NULL, (void *[]){whole, start, more}), TL_OK);
    assert_memory_equal(whole, weights, sizeof whole);
    assert_memory_equal(start, weights, sizeof start);
    assert_memory_equal(more, weights, sizeof more);
    tl_program_free(program);
    tl_context_free(cx);
}

static void constants_that_shared_an_address_may_lie_apart_later(void **state)
{
    (void)state;
    float weights[SIZE];
    for (int i = 0; i < SIZE; i++)
        weights[i] = (float)i + 1;
    int file = open("weights", O_RDWR | O_CREAT, 0600);
    assert_int_equal(write(file, weights, sizeof weights), sizeof weights);
    tl_mapping *mapping = tl_mapping_create(file, sizeof weights, "weights");
    close(file);
    expect_prefixes(mapping, (const float *)mapping->bytes, "wrote");
    tl_mapping_release(mapping);
    expect_prefixes(NULL, weights, "read");
}

static void a_write_to_mapped_weights_shows_even_within_one_tick(void **state)
{
    (void)state;
    int file = open("weights", O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(write(file, "old", 3), 3);
    tl_mapping *mapping = tl_mapping_create(file, 3, "weights");
    assert_int_equal(tl_mapping_check(mapping), TL_OK);
    assert_int_equal(pwrite(file, "new", 3, 0), 3);
    struct timespec then = mapping->facts.st_mtim;
    assert_int_equal(futimens(file, (struct timespec[]){then, then}), 0);
    assert_int_equal(tl_mapping_check(mapping), TL_ERR_FILE);
    tl_mapping_release(mapping);
    close(file);
}

static void flip_bit(const char *path, off_t at)
{
    int file = open(path, O_RDWR);
    char byte;
    assert_int_equal(pread(file, &byte, 1, at), 1);
    byte ^= 1;
    assert_int_equal(pwrite(file, &byte, 1, at), 1);
    close(file);
}

static void damage_costs_a_recompile(void **state)
{
    (void)state;
    COMPILES(((model){.bias = 1}), CACHED(), "wrote");
    assert_int_equal(rename(last_path, "other"), 0);
    COMPILES(PLAIN, CACHED(), "wrote");
    off_t size = size_of(last_path), places[] = {0, 20, 50, 60, size / 2, size - 1};
    for (int i = 0; i < TL_COUNT(places); i++) {
        if (i % 2)
            assert_int_equal(truncate(last_path, places[i]), 0);
        else
            flip_bit(last_path, places[i]);
        COMPILES(PLAIN, CACHED(), "ignored wrote");
    }
    assert_int_equal(rename("other", last_path), 0);
    COMPILES(PLAIN, CACHED(), "ignored wrote");
    assert_int_equal(chmod(last_path, 0666), 0);
    COMPILES(PLAIN, CACHED(), "ignored wrote");
    assert_int_equal(unlink(last_path) || mkfifo(last_path, 0600), 0);
    COMPILES(PLAIN, CACHED(), "ignored wrote");
    COMPILES(PLAIN, CACHED(), "read");
}

static void a_folder_that_takes_no_file_costs_a_recompile(void **state)
{
    (void)state;
    close(creat("file", 0600));
    COMPILES(PLAIN, CACHED(.cache_folder = "file/below"), "cannot");

    /* Root may write anywhere, so it acts as another user. */
    uid_t user = geteuid();
    assert_int_equal(chmod(".", 0555) || seteuid(user ? user : 65534), 0);
    bool right = is_right(PLAIN, CACHED());
    assert_int_equal(seteuid(user) || chmod(".", 0700), 0);
    assert_true(right);
    assert_string_equal(heard, "cannot");

    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max});
    right = is_right(PLAIN, CACHED());
    setrlimit(RLIMIT_FSIZE, &before);
    assert_true(right);
    assert_string_equal(heard, "cannot");
    assert_int_equal(count_files("tenlo/programs/*"), 0);
}

/* The linker sends the library's writes through here. */
static ssize_t room = -1;
static bool interrupts;
ssize_t __real_write(int file, const void *data, size_t count);

ssize_t __wrap_write(int file, const void *data, size_t count)
{
    if (interrupts)
        raise(SIGINT);
    if (room < 0)
        return __real_write(file, data, count);
    errno = ENOSPC;
    count = count < (size_t)room ? count : (size_t)room;
    room -= (ssize_t)count;
    return count ? __real_write(file, data, count) : -1;
}

static void a_full_disk_leaves_nothing_behind(void **state)
{
    (void)state;
    room = 100;
    bool right = is_right(PLAIN, CACHED());
    room = -1;
    assert_true(right);
    assert_string_equal(heard, "cannot");
    assert_int_equal(count_files("tenlo/programs/*"), 0);
}

static bool compile_until_interrupted(void)
{
    signal(SIGINT, SIG_DFL);
    interrupts = true;
    return is_right(PLAIN, CACHED());
}

static void ctrl_c_leaves_no_draft(void **state)
{
    (void)state;
    pid_t child = fork();
    if (!child)
        _exit(compile_until_interrupted());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
    assert_int_equal(count_files("tenlo/programs/*"), 1);
    COMPILES(PLAIN, CACHED(), "read");
}

static void age_last_entry(time_t seconds)
{
    struct timespec then = {time(NULL) - seconds, 0};
    assert_int_equal(utimensat(AT_FDCWD, last_path, (struct timespec[]){then, then}, 0), 0);
}

static void the_least_recently_used_entry_makes_room(void **state)
{
    (void)state;
    const model first = {.last_weight = 1}, second = {.last_weight = 2}, third = {.last_weight = 3};
    close(creat("not ours", 0600));
    COMPILES(first, CACHED(.cache_folder = "."), "wrote");
    age_last_entry(200);
    size_t size = (size_t)size_of(last_path);
    const tl_options *holds_two = CACHED(.cache_folder = ".", .cache_limit = size * 5 / 2);
    COMPILES(second, holds_two, "wrote");
    age_last_entry(100);
    COMPILES(first, holds_two, "read");
    COMPILES(third, holds_two, "wrote");
    COMPILES(first, holds_two, "read");
    COMPILES(second, holds_two, "wrote");
    COMPILES(PLAIN, CACHED(.cache_folder = ".", .cache_limit = size / 2), "cannot");
    assert_int_equal(count_files("*.program*"), 2);
    assert_int_equal(count_files("not ours"), 1);
}

/* They write, read and evict the same few entries, and none ever sees half of one. */
static void processes_share_a_folder(void **state)
{
    (void)state;
    enum { PROCESSES = 4, ROUNDS = 6 };
    COMPILES(PLAIN, CACHED(), "wrote");
    const tl_options *tight = CACHED(.threads = 1, .cache_limit = 2 * (size_t)size_of(last_path));
    for (int i = 0; i < PROCESSES; i++) {
        if (fork())
            continue;
        for (int round = 0; round < ROUNDS; round++)
            if (!is_right((model){.bias = (float)((i + round) % 3)}, tight) ||
                strstr(heard, "ignored"))
                _exit(1);
        _exit(0);
    }
    for (int i = 0, status; i < PROCESSES; i++) {
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter, leave)

int main(void)
{
    if (!TENLO_WITH_LLVM || !TENLO_WITH_XXHASH) { // NOLINT(misc-redundant-expression)
        puts("skipped: these tests of the cache need LLVM and xxHash");
        return 0;
    }
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_library_caches_only_when_asked),
        IN_FOLDER(whatever_shapes_the_code_is_in_the_key),
        IN_FOLDER(an_entry_holds_no_weights),
        IN_FOLDER(constants_that_shared_an_address_may_lie_apart_later),
        IN_FOLDER(a_write_to_mapped_weights_shows_even_within_one_tick),
        IN_FOLDER(damage_costs_a_recompile),
        IN_FOLDER(a_folder_that_takes_no_file_costs_a_recompile),
        IN_FOLDER(a_full_disk_leaves_nothing_behind),
        IN_FOLDER(ctrl_c_leaves_no_draft),
        IN_FOLDER(the_least_recently_used_entry_makes_room),
        IN_FOLDER(processes_share_a_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
