/* The tuner's store. After its first byte, an input is a whole file, or a record that is stored
 * with the right checksum. Either way, the tuner must give a schedule that can be used. */
#include "driver/tune/store.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>
#include <string.h>

#define FOLDER "store"

static const char *path, *key;
static tl_arena kept;

static bool stop(void *state, const tl_tune_progress *progress)
{
    (void)state;
    return progress->candidates < 1;
}

static void tune(double seconds)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(48, 48));
    tl_output(cx, "y", tl_matmul(cx, x, x));
    const char *text;
    DEMAND(tl_tune(cx, TL_OPTIONS(.threads = 1), seconds,
                   TL_TUNE_OPTIONS(.folder = FOLDER, .progress = stop), &text) == TL_OK);
    DEMAND(tl_emit(cx, TL_OPTIONS(.threads = 1, .schedule = text), TL_STAGE_SCHEDULE, &text) ==
           TL_OK);
    tl_context_free(cx);
}

void fuzz_prepare(void)
{
    tune(1000);
    path = only_file_in(FOLDER);
    const char *file = read_file(path).at, *start = strchr(file, '\n') + 1, *record = NULL;
    for (const char *end = start; !record; end++) {
        end = strchr(end, '\n');
        DEMAND(end);
        key = tl_format(&kept, "%.*s", (int)(end + 1 - start), start);
        record = tl_store_read(&kept, FOLDER, key);
    }
    add_seed(tl_bytes_of_text(tl_format(&kept, "0%s", file)));
    add_seed(tl_bytes_of_text(tl_format(&kept, "1%s", record)));
}

void fuzz_one(tl_bytes input)
{
    if (!input.count)
        return;
    tl_bytes rest = {input.at + 1, input.count - 1};
    if (input.at[0] % 2) {
        tl_arena arena = {0};
        char *record = as_text(rest);
        tl_store_write(&arena, FOLDER, key, record);
        free(record);
        tl_arena_free(&arena);
    } else {
        write_file(path, rest);
    }
    tune(0);
}
