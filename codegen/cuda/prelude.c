/* Picks the pieces of the prelude that a file needs.
 *
 * In the files of prelude/, a piece starts with a line "//: NAME...", and is needed when one of
 * those names occurs in the kernels or in a later piece that is needed. All that a host compiler
 * could not build stands between the TL_STANDIN lines, so tests can run the rest without a GPU. */
#include "codegen/cuda/prelude.h"

#include "support/vec.h"

#include <string.h>

static const char portable[] = {
#include <portable.cuh.inc>
};
static const char ampere[] = {
#include <ampere.cuh.inc>
};
static const char hopper[] = {
#include <hopper.cuh.inc>
};

static const char mark[] = "\n//:";

typedef struct piece {
    const char *names; /* each after a space, up to the end of the line */
    const char *text;  /* starts and ends with a newline */
    int length;
    bool has_ptx, needed;
} piece;

typedef TL_VEC(piece) pieces;

static void split(tl_arena *arena, pieces *all, const char *file, bool has_ptx)
{
    for (const char *at = strstr(file, mark); at;) {
        const char *names = at + strlen(mark), *text = strchr(names, '\n');
        at = strstr(text, mark);
        int length = (int)(at ? (size_t)(at - text) : strlen(text));
        TL_PUSH(arena, all, ((piece){names, text, length, has_ptx, false}));
    }
}

static size_t word_length(const char *text)
{
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
}

static bool defines(const piece *p, const char *word, size_t length)
{
    for (const char *name = p->names; *name++ == ' '; name += word_length(name))
        if (!strncmp(name, word, length) && word_length(name) == length)
            return true;
    return false;
}

/* Marks the pieces that a text names. Every name starts with tl_ or TL_. */
static void need_those_in(pieces *all, const char *text, size_t length)
{
    const char *end = text + length;
    for (const char *at = text + 2; at < end && (at = memchr(at, '_', end - at)); at++) {
        const char *word = at - 2;
        if (strncmp(word, "tl", 2) && strncmp(word, "TL", 2))
            continue;
        size_t letters = word_length(word);
        for (int i = 0; i < all->count; i++)
            all->at[i].needed = all->at[i].needed || defines(&all->at[i], word, letters);
    }
}

static void add_needed(tl_text *text, const pieces *all, bool has_ptx)
{
    for (const piece *p = all->at; p < all->at + all->count; p++)
        if (p->needed && p->has_ptx == has_ptx)
            tl_text_add(text, "%.*s", p->length, p->text);
}

const char *tl_cuda_with_prelude(tl_arena *arena, const char *kernels)
{
    pieces all = {0};
    split(arena, &all, portable, false);
    split(arena, &all, ampere, true);
    split(arena, &all, hopper, true);
    tl_text wgmma = {.arena = arena};
    tl_cuda_define_wgmma(&wgmma, kernels);

    need_those_in(&all, kernels, strlen(kernels));
    need_those_in(&all, tl_text_string(&wgmma), wgmma.length);
    for (int i = all.count - 1; i >= 0; i--)
        if (all.at[i].needed)
            need_those_in(&all, all.at[i].text, all.at[i].length);

    tl_text file = {.arena = arena}, ptx = {.arena = arena};
    add_needed(&file, &all, false);
    add_needed(&ptx, &all, true);
    if (ptx.length)
        tl_text_add(&file, "\n#ifndef TL_STANDIN%s%s#endif\n", tl_text_string(&ptx),
                    tl_text_string(&wgmma));
    tl_text_add(&file, "%s", kernels);
    const char *whole = tl_text_string(&file);
    return whole + strspn(whole, "\n");
}
