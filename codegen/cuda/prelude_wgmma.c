/* tl_wgmma, whose instruction names each of up to 128 accumulators, and so is written out only for
 * the formats and widths in use. */
#include "codegen/cuda/prelude.h"

#include "support/vec.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH_STEP = 8, MAX_WIDTH = 256 };

static const struct {
    const char *name, *type;
} formats[] = {{"TL_F16", "f16"}, {"TL_BF16", "bf16"}};

typedef struct uses {
    bool any, at[TL_COUNT(formats)][MAX_WIDTH + 1];
} uses;

/* A call reads "tl_wgmma<FORMAT, N, ...". An argument that is no literal may be any usual one. */
static void note_call(uses *used, const char *arguments)
{
    static const int usual_widths[] = {64, 128, 256};
    const char *comma = strchr(arguments, ',');
    long width = comma ? strtol(comma + 1, NULL, 10) : 0;
    used->any = true;
    for (int f = 0; f < TL_COUNT(formats); f++) {
        if (!strncmp(arguments, "TL_", 3) &&
            strncmp(arguments, formats[f].name, strlen(formats[f].name)))
            continue;
        if (width > 0 && width <= MAX_WIDTH)
            used->at[f][width] = true;
        for (int i = 0; !width && i < TL_COUNT(usual_widths); i++)
            used->at[f][usual_widths[i]] = true;
    }
}

static void add_instruction(tl_text *text, const char *type, int width)
{
    int count = width / 2, b = count + 1;
    tl_text_add(text,
                "        asm volatile(\n"
                "            \"{ .reg .pred p; setp.ne.b32 p, %%%d, 0; \"\n"
                "            \"wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%s {",
                b + 1, width, type, type);
    for (int i = 0; i < count; i++)
        tl_text_add(text, "%s%%%d%s", i % 16 ? "" : "\"\n            \"", i,
                    i + 1 < count ? "," : "}, \"\n");
    tl_text_add(text, "            \"%%%d, %%%d, p, 1, 1, %%%d, %%%d; }\"", count, b, b + 2, b + 3);
    for (int i = 0; i < count; i += 4)
        tl_text_add(text, "%sTL_FOUR(%d)",
                    !i       ? "\n            : "
                    : i % 24 ? ", "
                             : ",\n              ",
                    i);
    tl_text_add(text, "\n            : \"l\"(a), \"l\"(b), \"r\"((int)accumulate), \"n\"(TRANS_A), "
                      "\"n\"(TRANS_B));\n");
}

static void add_function(tl_text *text, const uses *used)
{
    tl_text_add(text,
                "template <tl_format FORMAT, int N, int TRANS_A, int TRANS_B>\n"
                "TL_INLINE void tl_wgmma(float *d, unsigned long long a, unsigned long long b, "
                "bool accumulate)\n{\n    ");
    for (int f = 0; f < TL_COUNT(formats); f++) {
        for (int width = WIDTH_STEP; width <= MAX_WIDTH; width += WIDTH_STEP) {
            if (!used->at[f][width])
                continue;
            tl_text_add(text, "if constexpr (FORMAT == %s && N == %d)\n", formats[f].name, width);
            add_instruction(text, formats[f].type, width);
            tl_text_add(text, "    else ");
        }
    }
    tl_text_add(text, "static_assert(N < 0, \"there is no such wgmma\");\n}\n");
}

void tl_cuda_define_wgmma(tl_text *text, const char *kernels)
{
    static const char call[] = "tl_wgmma<";
    uses used = {0};
    for (const char *at = kernels; (at = strstr(at, call)); at++)
        note_call(&used, at + strlen(call));
    if (!used.any)
        return;
    tl_text_add(text, "\n#define TL_FOUR(i) \"+f\"(d[i]), \"+f\"(d[i + 1]), \"+f\"(d[i + 2]), "
                      "\"+f\"(d[i + 3])\n"
                      "\n// Starts d = a b, or d += a b, for a warpgroup's 64xN tile.\n");
    add_function(text, &used);
}
