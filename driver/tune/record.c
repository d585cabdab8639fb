/* The state of a kernel's search as a record in the store, and the key that it goes under. */
#include "driver/schedule/library.h"
#include "driver/tune/state.h"
#include "driver/tune/store.h"
#include "lowering/schedule/fingerprint.h"
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(TL_KNOB_COUNT == 11, "stored records list the knobs, so another needs a migration");

static const char *describe_machine(tl_tuner *t)
{
    tl_arena *arena = &t->ir->arena;
    const tl_pipeline *p = &t->schedules->pipeline;
    /* VNNI goes unsaid, as it did in older stores. Where it matters, the untuned steps differ. */
    const char *arch = p->target.arch, *vnni = strstr(arch, "+vnni");
    if (!p->target.is_gpu)
        return tl_format(arena, "%.*s, caches %lld %lld, threads %d",
                         (int)(vnni ? (size_t)(vnni - arch) : strlen(arch)), arch,
                         (long long)p->target.l1_bytes, (long long)p->target.l2_bytes,
                         p->target.workers);
    tl_gpu_info gpu;
    tl_raise_if(arena, tl_cuda_identify(&gpu));
    return tl_format(arena, "%s, %s, multiprocessors %d", p->target.arch, gpu.name,
                     p->target.workers);
}

/* The untuned steps are part of it, since a winner was only compared with those. The version is
 * that of the release that set the format, so that winners outlive an upgrade. */
const char *tl_record_key(tl_tuner *t, const tl_subject *s)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    tl_text key = {.arena = &t->ir->arena};
    tl_text_add(&key, "version 0.1.0\ntarget %s\n", describe_machine(t));
    if (s->may_call) {
        size_t version;
        tl_raise_if(key.arena, tl_cublaslt_version(&version));
        tl_text_add(&key, "cublaslt %zu\n", version);
    }
    tl_text_add(&key, "kernel %s, untuned %s, knobs %d, sizes",
                tl_fingerprint(&t->schedules->of_kernel[s->kernel]),
                tl_digest(key.arena, s->untuned), TL_KNOB_COUNT);
    for (int i = 0; i < p->graph.symbols.count; i++)
        tl_text_add(&key, " %lld", (long long)t->options.symbols[i]);
    tl_text_add(&key, "\n");
    return tl_text_string(&key);
}

void tl_save_record(tl_tuner *t, const tl_subject *s)
{
    if (!t->options.folder)
        return;
    tl_text record = {.arena = &t->ir->arena};
    tl_text_add(&record, "%d %d %d %d", s->search.move, s->search.failures,
                s->search.next_algorithm, s->search.algorithm);
    for (int knob = 0; knob < TL_KNOB_COUNT; knob++)
        tl_text_add(&record, " %d", s->search.doublings[knob]);
    tl_text_add(&record, "\n%s", s->search.steps);
    tl_store_write(record.arena, t->options.folder, s->key, tl_text_string(&record));
}

static bool read_number(const char **text, int least, int most, int *number)
{
    char *end;
    long value = strtol(*text, &end, 10);
    bool is_valid = end != *text && value >= least && value <= most;
    *text = end;
    *number = (int)value;
    return is_valid;
}

void tl_load_record(tl_tuner *t, tl_subject *s)
{
    const char *record =
        t->options.folder ? tl_store_read(&t->ir->arena, t->options.folder, s->key) : NULL;
    tl_search stored;
    int algorithms = s->may_call ? TL_LIBRARY_ALGORITHMS : 0;
    bool is_valid = record && read_number(&record, 0, TL_MOVES - 1, &stored.move) &&
                    read_number(&record, 0, TL_MOVES, &stored.failures) &&
                    read_number(&record, 0, algorithms, &stored.next_algorithm) &&
                    read_number(&record, 0, algorithms, &stored.algorithm);
    for (int knob = 0; is_valid && knob < TL_KNOB_COUNT; knob++)
        is_valid =
            read_number(&record, -TL_MOST_DOUBLINGS, TL_MOST_DOUBLINGS, &stored.doublings[knob]);
    if (!is_valid || *record != '\n')
        return;
    stored.steps = tl_ir_name(t->ir, record + 1);
    const char *best = tl_winning_steps(t, &stored);
    if (best == s->untuned || tl_install_steps(t, s->kernel, best))
        s->search = stored;
}
