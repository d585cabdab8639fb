/* Entries of the compile cache. Whatever is in the file, the program must give the right result.
 * Hardly any input passes the checksum, so each also goes straight to the reader behind that. */
#include "runtime/image.h"
#include "tests/fuzz/harness.h"

#define FOLDER "programs"

static const char *path;

static void compile_and_run(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_I32, TL_NONE);
    tl_output(cx, "y", tl_add(cx, x, tl_constant(cx, "c", TL_I32, TL_SHAPE(2), (int32_t[]){1, 2})));
    tl_program *program;
    int32_t y[2];
    DEMAND(tl_compile(cx, TL_OPTIONS(.threads = 1, .cache = true, .cache_folder = FOLDER),
                      &program) == TL_OK);
    DEMAND(tl_run(program, (const void *[]){&(int32_t){5}}, (void *[]){y}) == TL_OK);
    DEMAND(y[0] == 6 && y[1] == 7);
    tl_program_free(program);
    tl_context_free(cx);
}

typedef struct reading {
    tl_arena arena;
    tl_bytes stored;
    int kernels;
} reading;

static void read_image(void *state)
{
    reading *r = state;
    r->kernels = tl_image_read(&r->arena, r->stored).plan.kernel_count;
}

/* Returns the number of its kernels, or 0. */
static int try_image(tl_bytes stored)
{
    reading r = {.stored = stored};
    is_taken(tl_protect(&r.arena, read_image, &r));
    tl_arena_free(&r.arena);
    return r.kernels;
}

static size_t header_bytes;

void fuzz_prepare(void)
{
    compile_and_run();
    path = only_file_in(FOLDER);
    tl_bytes entry = read_file(path);
    add_seed(entry);
    while (try_image((tl_bytes){entry.at + header_bytes, entry.count - header_bytes}) != 1)
        DEMAND(++header_bytes < entry.count);
}

void fuzz_one(tl_bytes input)
{
    if (input.count > header_bytes)
        try_image((tl_bytes){input.at + header_bytes, input.count - header_bytes});
    /* A damaged entry costs a compile, which is slow. */
    if (tl_checksum(0, input) % 16 == 0 || input.count <= header_bytes) {
        write_file(path, input);
        compile_and_run();
    }
}
