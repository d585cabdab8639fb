/* A warp's matrix instructions, ldmatrix, stmatrix and mma.sync, and their formats.
 *
 * A lane's place in a fragment is given by its group g = lane / 4, and by t = lane % 4. */
#include "block.h"
#include "narrow.h"

#include <string.h>

enum { ROWS = 16, COLUMNS = 8, MAX_DEPTH = 32, PATTERNS = 1 << 16 };

/* ---- Formats ---- */

static tl_emu_format layout_of(tl_emu_matrix_format format)
{
    return format == TL_EMU_MATRIX_F16 ? TL_EMU_F16 : TL_EMU_BF16;
}

const float *tl_emu_values_of(tl_emu_matrix_format format)
{
    static float tables[2][PATTERNS];
    float *values = tables[format == TL_EMU_MATRIX_F16];
    if (!isnan(values[PATTERNS - 1]))
        for (uint32_t bits = 0; bits < PATTERNS; bits++)
            values[bits] = (float)tl_emu_decode(layout_of(format), bits);
    return values;
}

float tl_emu_byte_value(tl_emu_matrix_format format, int side, unsigned byte)
{
    bool is_unsigned = (format - TL_EMU_MATRIX_S8_S8) >> !side & 1;
    byte &= UINT8_MAX;
    return (float)byte - (is_unsigned || byte <= INT8_MAX ? 0.0F : 256.0F);
}

/* One instruction's products of bytes are exact in a float. */
void tl_emu_accumulate(tl_emu_matrix_format format, float *accumulator, float sum)
{
    if (!tl_emu_has_bytes(format)) {
        *accumulator += sum;
        return;
    }
    uint32_t bits;
    memcpy(&bits, accumulator, sizeof bits);
    bits += (uint32_t)(int32_t)sum;
    memcpy(accumulator, &bits, sizeof bits);
}

float tl_emu_f16_to_f32(unsigned short bits)
{
    return tl_emu_values_of(TL_EMU_MATRIX_F16)[bits];
}

unsigned short tl_emu_narrow(tl_emu_matrix_format format, float x)
{
    return tl_emu_encode(layout_of(format), x);
}

static void need_32_lanes(tl_emu_party warp)
{
    if (warp.count < TL_EMU_WARP)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, NULL,
                    "a matrix instruction needs 32 lanes, but its warp has only %d", warp.count);
}

/* ---- ldmatrix ---- */

typedef struct loader {
    unsigned *to;
    uint16_t row[8];
    int count, trans;
} loader;

static void deal_matrices(tl_emu_party warp)
{
    need_32_lanes(warp);
    loader *const *lanes = (loader *const *)warp.operands;
    for (int lane = 0; lane < TL_EMU_WARP; lane++) {
        const loader *own = lanes[lane];
        int g = lane / 4, pair = 2 * (lane % 4);
        for (int j = 0; j < own->count; j++) {
            loader *const *rows = lanes + 8 * (size_t)j;
            unsigned low = own->trans ? rows[pair]->row[g] : rows[g]->row[pair];
            unsigned high = own->trans ? rows[pair + 1]->row[g] : rows[g]->row[pair + 1];
            own->to[j] = high << 16 | low;
        }
    }
}

void tl_emu_ldmatrix(int line, unsigned *to, const void *row, int count, int trans)
{
    loader own = {.to = to, .count = count, .trans = trans};
    if (tl_emu_lane() < 8 * count) {
        size_t offset = tl_emu_shared_offset(row, sizeof own.row, sizeof own.row, TL_EMU_CALLER);
        tl_emu_shared_read(offset, sizeof own.row, TL_EMU_CALLER);
        memcpy(own.row, row, sizeof own.row);
    }
    tl_emu_meet(TL_EMU_BY_WARP, "an ldmatrix", line, &own, deal_matrices);
}

/* ---- stmatrix ---- */

typedef struct storer {
    const unsigned *from;
    unsigned row[4];
} storer;

static void gather_rows(tl_emu_party warp)
{
    need_32_lanes(warp);
    storer *const *lanes = (storer *const *)warp.operands;
    for (int lane = 0; lane < TL_EMU_WARP; lane++)
        for (int t = 0; t < 4; t++)
            lanes[lane]->row[t] = lanes[lane % 8 * 4 + t]->from[lane / 8];
}

void tl_emu_stmatrix(int line, void *row, const unsigned *from)
{
    storer own = {.from = from};
    size_t offset = tl_emu_shared_offset(row, sizeof own.row, sizeof own.row, TL_EMU_CALLER);
    offset = tl_emu_swizzle(offset, 128);
    tl_emu_meet(TL_EMU_BY_WARP, "an stmatrix", line, &own, gather_rows);
    tl_emu_shared_write(offset, sizeof own.row, TL_EMU_CALLER);
    memcpy(tl_emu_cluster_memory() + offset, own.row, sizeof own.row);
}

/* ---- mma.sync ---- */

typedef struct fragments {
    tl_emu_matrix_format format;
    float *d;
    const unsigned *a, *b;
} fragments;

/* Register `r` along K holds four bytes, two 16-bit elements or one of tf32, whose low 13 bits are
 * ignored. */
static void unpack(float *along_k, tl_emu_matrix_format format, int side, unsigned bits, int t,
                   int r)
{
    if (tl_emu_has_bytes(format)) {
        for (int i = 0; i < 4; i++)
            along_k[4 * t + 16 * r + i] = tl_emu_byte_value(format, side, bits >> 8 * i);
        return;
    }
    if (format == TL_EMU_MATRIX_TF32) {
        bits &= ~0x1fffU;
        memcpy(&along_k[t + 4 * r], &bits, sizeof bits);
        return;
    }
    const float *values = tl_emu_values_of(format);
    along_k[2 * t + 8 * r] = values[bits & 0xffff];
    along_k[2 * t + 8 * r + 1] = values[bits >> 16];
}

static void multiply(tl_emu_party warp)
{
    need_32_lanes(warp);
    float a[ROWS][MAX_DEPTH] = {0}, b[COLUMNS][MAX_DEPTH] = {0};
    for (int lane = 0; lane < TL_EMU_WARP; lane++) {
        const fragments *own = warp.operands[lane];
        for (int r = 0; r < 4; r++)
            unpack(a[lane / 4 + 8 * (r % 2)], own->format, 0, own->a[r], lane % 4, r / 2);
        for (int r = 0; r < 2; r++)
            unpack(b[lane / 4], own->format, 1, own->b[r], lane % 4, r);
    }
    float error = tl_emu_has_defect(TL_EMU_BAD_MMA) ? 1 : 0;
    for (int lane = 0; lane < TL_EMU_WARP; lane++) {
        const fragments *own = warp.operands[lane];
        for (int r = 0; r < 4; r++) {
            const float *row = a[lane / 4 + 8 * (r / 2)], *column = b[2 * (lane % 4) + r % 2];
            float sum = error;
            for (int k = 0; k < (tl_emu_has_bytes(own->format) ? MAX_DEPTH : MAX_DEPTH / 2); k++)
                sum += row[k] * column[k];
            tl_emu_accumulate(own->format, &own->d[r], sum);
        }
    }
}

void tl_emu_mma(int line, tl_emu_matrix_format format, void *d, const unsigned *a,
                const unsigned *b)
{
    tl_emu_meet(TL_EMU_BY_WARP, "an mma", line, &(fragments){format, d, a, b}, multiply);
}
