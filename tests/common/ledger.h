/* An allocator for tl_set_allocator that keeps count, and can be told to fail. */
#ifndef TESTS_COMMON_LEDGER_H
#define TESTS_COMMON_LEDGER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct ledger {
    atomic_long requests, refusals;
    atomic_size_t live_bytes, peak_bytes;
    long fail_at;       /* the request to refuse, counted from 1; or 0 */
    bool keeps_failing; /* refuses all later ones too */
} ledger;

void open_ledger(ledger *l);
/* Fails the test if anything is still allocated. */
void close_ledger(ledger *l);

#endif
