/* The side file of an ahead-of-time library: it loads only if its weights are the right ones. */
#include "runtime/aot/library.h"
#include "runtime/image.h"
#include "tests/fuzz/harness.h"

#include <string.h>

#define WEIGHTS "0123456789abcdefghij"
#define RIGHT_FILE TL_WEIGHTS_MAGIC WEIGHTS

static tl_arena kept;
static tl_aot_contents *contents;

void fuzz_prepare(void)
{
    tl_image image = {.plan = {TL_DEVICE_CPU, .formula_count = 1, .formulas = &(tl_formula){0},
                               .constant_count = 1,
                               .constants = &(tl_plan_constant){.bytes = strlen(WEIGHTS)}},
                      .places = &(uint64_t){strlen(TL_WEIGHTS_MAGIC)}};
    tl_bytes stored = tl_image_write(&kept, &image);
    contents = tl_alloc(&kept, 1, sizeof *contents + stored.count);
    *contents = (tl_aot_contents){stored.count,
                                  strlen(RIGHT_FILE),
                                  tl_checksum(0, tl_bytes_of_text(WEIGHTS)),
                                  .has_external_weights = true,
                                  .threads = 1,
                                  .name = "net"};
    memcpy(contents + 1, stored.at, stored.count);
    add_seed(tl_bytes_of_text(RIGHT_FILE));
}

void fuzz_one(tl_bytes input)
{
    write_file("input", input);
    tl_aot_library library = {contents, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool is_right =
        input.count == strlen(RIGHT_FILE) && memcmp(input.at, RIGHT_FILE, input.count) == 0;
    DEMAND(is_taken(tl_aot_load(&library, "input", 0, false)) == is_right);
    tl_program_free(library.program);
}
