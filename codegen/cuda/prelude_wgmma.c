/* tl_wgmma, whose instruction names each of up to 128 accumulators, and so is written out only for
 * the formats and widths in use. */
#include "codegen/cuda/prelude.h"

#include "support/vec.h"

#include <stdlib.h>
#include <string.h>

enum { WIDTH_STEP = 8, MAX_WIDTH = 256 };

static const struct format {
    const char *name, *types;
    bool has_integers; /* which can be neither negated nor transposed */
} formats[] = {{"TL_F16", "k16.f32.f16.f16", false}, {"TL_BF16", "k16.f32.bf16.bf16", false},
               {"TL_S8_S8", "k32.s32.s8.s8", true},  {"TL_S8_U8", "k32.s32.s8.u8", true},
               {"TL_U8_S8", "k32.s32.u8.s8", true},  {"TL_U8_U8", "k32.s32.u8.u8", true}};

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

/* Where A comes from: the function's name and parameter, and the operands of its instruction. */
static const struct form {
    const char *call, *flags, *a, *constraints;
    int a_operands;
} forms[] = {
    {"tl_wgmma", "int TRANS_A, int TRANS_B", "unsigned long long a", "\"l\"(a), \"n\"(TRANS_A)", 1},
    {"tl_wgmma_registers", "int TRANS_B", "const unsigned *a",
     "\"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3])", 4},
};

static void add_instruction(tl_text *text, const struct form *form, const struct format *format,
                            int width)
{
    int count = width / 2, b = count, accumulate = b + 1, trans_b = b + 2, a = b + 3;
    tl_text_add(text,
                "        asm volatile(\n"
                "            \"{ .reg .pred p; setp.ne.b32 p, %%%d, 0; \"\n"
                "            \"wgmma.mma_async.sync.aligned.m64n%d%s {",
                accumulate, width, format->types);
    for (int i = 0; i < count; i++)
        tl_text_add(text, "%s%%%d%s", i % 16 ? "" : "\"\n            \"", i,
                    i + 1 < count ? "," : "}, \"\n");
    if (form->a_operands == 1)
        tl_text_add(text, "            \"%%%d, %%%d, p", a, b);
    else
        tl_text_add(text, "            \"{%%%d, %%%d, %%%d, %%%d}, %%%d, p", a, a + 1, a + 2, a + 3,
                    b);
    if (!format->has_integers && form->a_operands == 1)
        tl_text_add(text, ", 1, 1, %%%d, %%%d", a + 1, trans_b);
    else if (!format->has_integers)
        tl_text_add(text, ", 1, 1, %%%d", trans_b);
    tl_text_add(text, "; }\"");
    for (int i = 0; i < count; i += 4)
        tl_text_add(text, "%sTL_FOUR(\"+%c\", %d)",
                    !i       ? "\n            : "
                    : i % 24 ? ", "
                             : ",\n              ",
                    format->has_integers ? 'r' : 'f', i);
    tl_text_add(text, "\n            : \"l\"(b), \"r\"((int)accumulate), \"n\"(TRANS_B), %s);\n",
                form->constraints);
}

static void add_function(tl_text *text, const struct form *form, const uses *used)
{
    tl_text_add(text,
                "\n// Starts d = a b, or d += a b, for a warpgroup's 64xN tile.\n"
                "template <tl_format FORMAT, int N, %s, class Sum>\n"
                "TL_INLINE void %s(Sum *d, %s, unsigned long long b, bool accumulate)\n{\n    ",
                form->flags, form->call, form->a);
    for (int f = 0; f < TL_COUNT(formats); f++) {
        for (int width = WIDTH_STEP; width <= MAX_WIDTH; width += WIDTH_STEP) {
            if (!used->at[f][width])
                continue;
            tl_text_add(text, "if constexpr (FORMAT == %s && N == %d)\n", formats[f].name, width);
            add_instruction(text, form, &formats[f], width);
            tl_text_add(text, "    else ");
        }
    }
    tl_text_add(text, "static_assert(N < 0, \"there is no such wgmma\");\n}\n");
}

void tl_cuda_define_wgmma(tl_text *text, const char *kernels)
{
    size_t start = text->length;
    for (const struct form *form = forms; form < forms + TL_COUNT(forms); form++) {
        size_t length = strlen(form->call);
        uses used = {0};
        for (const char *at = kernels; (at = strstr(at, form->call)); at += length)
            if (at[length] == '<')
                note_call(&used, at + length + 1);
        if (used.any && text->length == start)
            tl_text_add(text,
                        "\n#define TL_FOUR(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])\n");
        if (used.any)
            add_function(text, form, &used);
    }
}
