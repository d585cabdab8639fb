/* wgmma. A product reads its operands as it starts, and nothing may write them until the wait that
 * covers it. Only then do its accumulators get their values; in between they hold NaN. */
#include "block.h"

#include <string.h>

enum {
    ROWS = 64,
    DEPTH = 16,
    MAX_DEPTH = 32,
    MAX_WIDTH = 256,
    MAX_TILES = 8,
    SPAN = 128,
    CHUNK = 16
};

/* The accumulators of products that are under way. */
typedef struct tile {
    int products, width;
    float *registers[TL_EMU_WARPGROUP];
    float values[ROWS][MAX_WIDTH];
} tile;

/* A thread's part of an operand in registers. */
typedef struct fragment {
    const unsigned *registers;
    unsigned words[4];
} fragment;

typedef struct started {
    int group;
    tl_emu_product product;
    tile *d;
    fragment a[TL_EMU_WARPGROUP];
} started;

typedef struct warpgroup {
    bool fenced;
    tl_emu_queue queue;
    tile tiles[MAX_TILES];
} warpgroup;

static warpgroup warpgroups[TL_EMU_MAX_WARPGROUPS];

static warpgroup *own_warpgroup(void)
{
    return &warpgroups[tl_emu_running() / TL_EMU_WARPGROUP];
}

void tl_emu_wgmma_block(void)
{
    for (int i = 0; i < tl_emu_thread_count() / TL_EMU_WARPGROUP; i++) {
        warpgroups[i].fenced = false;
        tl_emu_queue_clear(&warpgroups[i].queue);
        for (int j = 0; j < MAX_TILES; j++)
            warpgroups[i].tiles[j].products = 0;
    }
}

/* ---- Operands in shared memory: `count` rows of A or columns of B, by 32 bytes along K ---- */

typedef struct operand {
    size_t start, lbo, sbo; /* the start is an offset in shared memory, before the swizzle */
    int count;
    bool trans;
} operand;

static operand decode(unsigned long long descriptor, int count, bool trans)
{
    const unsigned long long field = 0x3fff, fields = field << 32 | field << 16 | field;
    if ((descriptor & ~fields) != 1ULL << 62)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                    "the descriptor %#llx is not one with the 128-byte swizzle and no base offset",
                    descriptor);
    operand o = {((descriptor & field) << 4) - TL_EMU_SHARED_BASE, (descriptor >> 16 & field) << 4,
                 (descriptor >> 32 & field) << 4, count, trans};
    /* Only a K-major operand may start inside the pattern, further along its first row. */
    if (o.start % 1024 > (trans ? 0 : SPAN - 2 * DEPTH))
        tl_emu_trap(CUDA_ERROR_MISALIGNED_ADDRESS, NULL,
                    "misaligned: a wgmma's operand starts %zu bytes into its swizzle of 1024",
                    o.start % 1024);
    o.start += tl_emu_shared_origin(tl_emu_cluster_rank());
    return o;
}

/* Eight elements from (mn, k) on: along K, or if transposed along M or N. */
typedef struct chunk {
    size_t mn, k, offset;
} chunk;

static int chunk_count(operand o)
{
    return o.count * DEPTH / 8;
}

static chunk chunk_of(operand o, size_t index)
{
    size_t mn = o.trans ? index / DEPTH * 8 : index / 2,
           k = o.trans ? index % DEPTH : index % 2 * 8;
    size_t offset = o.trans ? mn / 64 * o.lbo + mn % 64 * 2 + k / 8 * o.sbo + k % 8 * SPAN
                            : mn / 8 * o.sbo + mn % 8 * SPAN + 2 * k;
    return (chunk){mn, k, tl_emu_swizzle(o.start + offset, SPAN)};
}

static void start_reading(float to[MAX_DEPTH][MAX_WIDTH], operand o, tl_emu_matrix_format format,
                          int side, int first)
{
    const float *values = tl_emu_values_of(format);
    for (int index = 0; index < chunk_count(o); index++) {
        chunk c = chunk_of(o, index);
        const unsigned char *at = tl_emu_cluster_memory() + c.offset;
        tl_emu_shared_start_read(tl_emu_shared_offset(at, CHUNK, CHUNK, NULL), CHUNK, first,
                                 TL_EMU_WARPGROUP, NULL);
        uint16_t bits[8];
        memcpy(bits, at, CHUNK);
        for (int i = 0; tl_emu_has_bytes(format) && i < CHUNK; i++)
            to[2 * c.k + i][c.mn] = tl_emu_byte_value(format, side, at[i]);
        for (int i = 0; !tl_emu_has_bytes(format) && i < 8; i++)
            to[o.trans ? c.k : c.k + i][o.trans ? c.mn + i : c.mn] = values[bits[i]];
    }
}

static void end_reading(operand o, tl_emu_stamp span)
{
    for (int index = 0; index < chunk_count(o); index++)
        tl_emu_shared_end_read(chunk_of(o, index).offset, CHUNK, span);
}

/* ---- Registers ---- */

typedef struct arguments {
    const tl_emu_product *product;
    float *d;
    const unsigned *a;
} arguments;

/* Each warp has 16 rows, and a lane has two of them: this one, and the eighth below. */
static int first_row(int thread)
{
    return thread / TL_EMU_WARP * 16 + thread % TL_EMU_WARP / 4;
}

static float *value_of(tile *d, int thread, int i)
{
    return &d->values[first_row(thread) + i / 2 % 2 * 8][i / 4 * 8 + thread % 4 * 2 + i % 2];
}

static void take_fragments(float to[MAX_DEPTH][MAX_WIDTH], started *s, tl_emu_party party,
                           tl_emu_matrix_format format)
{
    const float *values = tl_emu_values_of(format);
    for (int thread = 0; thread < TL_EMU_WARPGROUP; thread++) {
        fragment *own = &s->a[thread];
        own->registers = ((const arguments *)party.operands[thread])->a;
        memcpy(own->words, own->registers, sizeof own->words);
        for (int i = 0; tl_emu_has_bytes(format) && i < 16; i++)
            to[i / 8 * 16 + thread % 4 * 4 + i % 4][first_row(thread) + i / 4 % 2 * 8] =
                tl_emu_byte_value(format, 0, own->words[i / 4] >> i % 4 * 8);
        for (int i = 0; !tl_emu_has_bytes(format) && i < 8; i++)
            to[i / 4 * 8 + thread % 4 * 2 + i % 2][first_row(thread) + i / 2 % 2 * 8] =
                values[own->words[i / 2] >> i % 2 * 16 & 0xffff];
    }
}

static void return_fragments(const started *s)
{
    for (const fragment *own = s->a; own < s->a + TL_EMU_WARPGROUP; own++)
        if (memcmp(own->registers, own->words, sizeof own->words))
            tl_emu_misuse(NULL, "an operand's registers were written while a wgmma was using them");
}

static tile *take_accumulators(warpgroup *w, tl_emu_party party)
{
    const arguments *first = party.operands[0];
    int width = first->product->width;
    tile *spare = NULL;
    for (tile *d = w->tiles; d < w->tiles + MAX_TILES; d++) {
        if (!d->products)
            spare = spare ? spare : d;
        else if (d->registers[0] == first->d && d->width == width)
            return d;
        else if (d->registers[0] < first->d + width / 2 &&
                 first->d < d->registers[0] + d->width / 2)
            tl_emu_misuse(NULL, "a wgmma of another shape is still using its accumulators");
    }
    if (!spare)
        tl_emu_trap(CUDA_ERROR_NOT_SUPPORTED, NULL, "only %d tiles under way are modelled",
                    MAX_TILES);
    spare->width = width;
    for (int thread = 0; thread < TL_EMU_WARPGROUP; thread++) {
        float *registers = spare->registers[thread] = ((arguments *)party.operands[thread])->d;
        for (int i = 0; i < width / 2; i++)
            *value_of(spare, thread, i) = registers[i];
        memset(registers, TL_EMU_NAN_BYTE, width / 2 * sizeof *registers);
    }
    return spare;
}

static void return_accumulators(tile *d)
{
    unsigned char untouched[MAX_WIDTH / 2 * sizeof(float)];
    memset(untouched, TL_EMU_NAN_BYTE, sizeof untouched);
    for (int thread = 0; thread < TL_EMU_WARPGROUP; thread++) {
        if (memcmp((const void *)d->registers[thread], untouched, d->width / 2 * sizeof(float)))
            tl_emu_misuse(NULL, "accumulators were written while a wgmma was using them");
        for (int i = 0; i < d->width / 2; i++)
            d->registers[thread][i] = *value_of(d, thread, i);
    }
}

/* ---- The instructions ---- */

static void multiply(tile *d, float a[MAX_DEPTH][MAX_WIDTH], float b[MAX_DEPTH][MAX_WIDTH],
                     const tl_emu_product *p)
{
    float error = tl_emu_has_defect(TL_EMU_BAD_WGMMA) ? 1 : 0;
    for (int row = 0; row < ROWS; row++) {
        float sums[MAX_WIDTH];
        for (int column = 0; column < d->width; column++)
            sums[column] = error;
        for (int k = 0; k < (tl_emu_has_bytes(p->format) ? MAX_DEPTH : DEPTH); k++)
            for (int column = 0; column < d->width; column++)
                sums[column] += a[k][row] * b[k][column];
        if (!p->accumulates)
            memset(d->values[row], 0, sizeof d->values[row]);
        for (int column = 0; column < d->width; column++)
            tl_emu_accumulate(p->format, &d->values[row][column], sums[column]);
    }
}

static void start(tl_emu_party party)
{
    warpgroup *w = own_warpgroup();
    const arguments *first = party.operands[0];
    const tl_emu_product *p = first->product;
    for (int thread = 1; thread < TL_EMU_WARPGROUP; thread++)
        if (memcmp(((const arguments *)party.operands[thread])->product, p, sizeof *p))
            tl_emu_misuse(NULL, "threads %d and %d give one wgmma different operands", party.first,
                          party.first + thread);
    if (!w->fenced)
        tl_emu_misuse(NULL, "missing fence: a batch of wgmmas must start with wgmma.fence");

    static float a[MAX_DEPTH][MAX_WIDTH], b[MAX_DEPTH][MAX_WIDTH];
    if (tl_emu_has_bytes(p->format) && (p->trans_a || p->trans_b))
        tl_emu_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, NULL, "a wgmma cannot transpose bytes");
    started s = {.product = *p};
    if (p->a)
        start_reading(a, decode(p->a, ROWS, p->trans_a), p->format, 0, party.first);
    else
        take_fragments(a, &s, party, p->format);
    start_reading(b, decode(p->b, p->width, p->trans_b), p->format, 1, party.first);
    s.d = take_accumulators(w, party);
    s.d->products++;
    multiply(s.d, a, b, p);
    tl_emu_queue_add(&w->queue, &s, sizeof s);
}

void tl_emu_wgmma(int line, const tl_emu_product *product, void *d, const unsigned *a)
{
    tl_emu_meet(TL_EMU_BY_WARPGROUP, "a wgmma", line, &(arguments){product, d, a}, start);
}

static void fence(tl_emu_party party)
{
    (void)party;
    own_warpgroup()->fenced = true;
}

void tl_emu_wgmma_fence(int line)
{
    tl_emu_meet(TL_EMU_BY_WARPGROUP, "a wgmma.fence", line, NULL, fence);
}

static void commit(tl_emu_party party)
{
    (void)party;
    own_warpgroup()->fenced = false;
    own_warpgroup()->queue.committed++;
}

void tl_emu_wgmma_commit(int line)
{
    tl_emu_meet(TL_EMU_BY_WARPGROUP, "a wgmma's commit", line, NULL, commit);
}

/* Every thread learns that the reads are over, so any one of them may hand the operands back. */
static void retire(tl_emu_party party)
{
    tl_emu_stamp span = tl_emu_order_span(party.first / TL_EMU_WARPGROUP);
    int keep = *(const int *)party.operands[0];
    for (const started *s; (s = tl_emu_queue_take(&own_warpgroup()->queue, sizeof *s, keep));) {
        const tl_emu_product *p = &s->product;
        if (p->a)
            end_reading(decode(p->a, ROWS, p->trans_a), span);
        else
            return_fragments(s);
        end_reading(decode(p->b, p->width, p->trans_b), span);
        if (!--s->d->products)
            return_accumulators(s->d);
    }
    for (int i = 0; i < party.count; i++)
        tl_emu_order_tell(party.first + i, span);
}

void tl_emu_wgmma_wait(int line, int keep)
{
    tl_emu_meet(TL_EMU_BY_WARPGROUP, "a wgmma's wait", line, &keep, retire);
}

void tl_emu_wgmma_exit(void)
{
    const tl_emu_queue *queue = &own_warpgroup()->queue;
    if (tl_emu_running() < (tl_emu_thread_count() & -TL_EMU_WARPGROUP) && queue->first < queue->end)
        tl_emu_misuse(NULL, "it ends without having waited for a wgmma");
}
