/* Index notation: builds a text, and lowers it. scripts/fuzz adds the examples to the seeds. */
#include "tests/fuzz/harness.h"

#include <stdlib.h>
#include <string.h>

void fuzz_prepare(void)
{
    static const char *const seeds[] = {
        "size n; s = 2\r\noutput y[i < n // s] = if 0 < i <= 3 and not false then -i ** 2 else 1e-3",
        "input w: f32[3]\noutput y[i] = mean(k) given[2 * i + k] * w[k] / dim(w, 0)\noutput w",
        "input x: i32[4, n + 1]\noutput y[i] = argmax(j) max(x[i, j], x[j, i % 2; wrap])",
        "output y[i] = f16(given[i - 1; constant(-inf)]) + f16(prod(k < 2) given[k; mirror])"};
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        add_seed(tl_bytes_of_text(seeds[i]));
}

void fuzz_one(tl_bytes input)
{
    char *text = as_text(input);
    tl_context *cx = tl_context_create();
    tl_tensor *given = tl_input(cx, "given", TL_F32, TL_SHAPE(9));
    bool is_built = tl_notation(cx, text, "given", TL_LIST(given)) != NULL;
    free(text);
    tl_status status = tl_context_status(cx);
    DEMAND(is_taken(status) == is_built);
    const char *message = tl_last_error();
    if (!is_built && status != TL_ERR_MEMORY && strcmp(message, "the text has no statement") != 0)
        DEMAND(strncmp(message, "line ", 5) == 0 && message[strlen(message) - 1] == '^');

    /* The later stages are slow, and would starve the parser. */
    const char *printed;
    bool goes_far = tl_checksum(0, input) % 8 == 0;
    if (is_built)
        is_taken(tl_emit(cx, TL_OPTIONS(.threads = 1), goes_far ? TL_STAGE_LOOPS : TL_STAGE_EXPR,
                         &printed));
    tl_context_free(cx);
}
