#include "tests/common/ledger.h"

#include "tests/common/trial.h"

#include <stdlib.h>
#include <string.h>

enum { GARBAGE = 0xDB, MOST_GARBAGE = 1 << 16 };

/* Lies just before a block, so that the C library's free would choke on the block. */
typedef struct header {
    size_t bytes, alignment;
} header;

static void *allocate(void *state, size_t bytes, size_t alignment)
{
    ledger *l = state;
    if (!bytes || alignment < sizeof(header) || alignment & (alignment - 1) || bytes % alignment)
        abort();
    long request = ++l->requests;
    if (l->fail_at && (request == l->fail_at || (l->keeps_failing && request > l->fail_at))) {
        l->refusals++;
        return NULL;
    }
    char *block = aligned_alloc(alignment, alignment + bytes);
    if (!block)
        return NULL;
    block += alignment;
    ((header *)block)[-1] = (header){bytes, alignment};
    size_t live = atomic_fetch_add(&l->live_bytes, bytes) + bytes;
    if (live > l->peak_bytes)
        l->peak_bytes = live;
    return memset(block, GARBAGE, bytes < MOST_GARBAGE ? bytes : MOST_GARBAGE);
}

static void release(void *state, void *memory)
{
    header h = ((header *)memory)[-1];
    ((ledger *)state)->live_bytes -= h.bytes;
    free((char *)memory - h.alignment);
}

void open_ledger(ledger *l)
{
    if (tl_set_allocator(&(tl_allocator){allocate, release, l}) != TL_OK)
        fail_msg("%s", tl_last_error());
}

void close_ledger(ledger *l)
{
    if (l->live_bytes)
        fail_msg("%zu bytes leaked, with request %ld failing", (size_t)l->live_bytes, l->fail_at);
    assert_int_equal(tl_set_allocator(NULL), TL_OK);
}
