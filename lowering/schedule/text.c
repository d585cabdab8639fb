#include "lowering/schedule/text.h"

#include "lowering/schedule/schedule.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { LONGEST_WORD = 64 };

static const char *space_word(int space)
{
    return space == TL_SPACE_OUTPUT ? "global" : tl_space_name((tl_space)space);
}

static const char *kind_word(int kind)
{
    return tl_loop_kind_name((tl_loop_kind)kind);
}

static bool is(const char *word, const char *other)
{
    return strcmp(word, other) == 0;
}

/* ---- Printing ---- */

static void print_loops(const tl_schedule *s, tl_text *out, tl_loops loops, int first, int end)
{
    for (int i = first; i < end; i++)
        tl_text_add(out, " %s", loops.at[i] == TL_NO_LOOP ? "root" : s->loop_names.at[loops.at[i]]);
}

static void print_part(const tl_schedule *s, tl_text *out, const tl_step *step, const char *part)
{
    if (is(part, "LOOP") || is(part, "PLACE")) {
        print_loops(s, out, step->loops, 0, 1);
    } else if (is(part, "LOOPS")) {
        print_loops(s, out, step->loops, 0, step->loops.count);
    } else if (is(part, "AXES")) {
        tl_text_add(out, "%s", step->loops.count > 1 ? " as" : "");
        print_loops(s, out, step->loops, 1, step->loops.count);
    } else if (is(part, "NEST")) {
        tl_text_add(out, " n%d", step->nest);
    } else if (is(part, "NUMBER")) {
        tl_text_add(out, " %lld", (long long)step->amount);
    } else {
        tl_text_add(out, " %s",
                    is(part, "KIND")    ? kind_word((int)step->amount)
                    : is(part, "SPACE") ? space_word(step->space)
                                        : part);
    }
}

void tl_schedule_print(const tl_schedule *s, tl_text *out)
{
    const tl_step end = {.first_new_loop = s->loop_names.count, .first_new_nest = s->nest_count};
    for (int i = 0; i < s->steps.count; i++) {
        const tl_step *step = &s->steps.at[i], *next = i + 1 < s->steps.count ? step + 1 : &end;
        tl_text_add(out, "%s", tl_step_table[step->kind].name);
        for (const char *const *part = tl_step_table[step->kind].form; *part; part++)
            print_part(s, out, step, *part);
        if (next->first_new_loop > step->first_new_loop ||
            next->first_new_nest > step->first_new_nest)
            tl_text_add(out, " ->");
        for (int nest = step->first_new_nest; nest < next->first_new_nest; nest++)
            tl_text_add(out, " n%d", nest);
        for (int loop = step->first_new_loop; loop < next->first_new_loop; loop++)
            tl_text_add(out, " %s", s->loop_names.at[loop]);
        tl_text_add(out, "\n");
    }
}

/* ---- Lines and words ---- */

/* Messages quote words, so a word keeps nothing that could garble one. No such word is valid. */
static const char *printable(tl_arena *arena, const char *word, size_t length)
{
    tl_text text = {.arena = arena};
    for (size_t i = 0; i < length && i < LONGEST_WORD; i++) {
        unsigned char c = (unsigned char)word[i];
        tl_text_add(&text, c > ' ' && c < 0x7F ? "%c" : "\\x%02x", c);
    }
    tl_text_add(&text, "%s", length > LONGEST_WORD ? "..." : "");
    return tl_text_string(&text);
}

tl_lines tl_split_lines(tl_arena *arena, const char *text)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    tl_lines lines = {0};
    for (int number = 1; *text; number++) {
        tl_line line = {.number = number};
        for (size_t length; text += strspn(text, " \t"), (length = strcspn(text, " \t#\r\n"));
             text += length)
            TL_PUSH(arena, &line.words, printable(arena, text, length));
        if (line.words.count)
            TL_PUSH(arena, &lines, line);
        text += strcspn(text, "\r\n");
        text += text[0] == '\r' && text[1] == '\n' ? 2 : text[0] != '\0';
    }
    return lines;
}

/* ---- Reading ---- */

typedef struct reader {
    tl_schedule *s;
    const tl_line *line;
    int next;
    tl_step step;
} reader;

/* The next word, or "" at the end. */
static const char *peek(const reader *r)
{
    return r->next < r->line->words.count ? r->line->words.at[r->next] : "";
}

static bool is_at_names(const reader *r)
{
    return !*peek(r) || is(peek(r), "->");
}

static _Noreturn void expected(const reader *r, const char *what)
{
    const tl_step_info *info = &tl_step_table[r->step.kind];
    tl_text form = {.arena = &r->s->ir->arena};
    for (const char *const *part = info->form; *part; part++)
        tl_text_add(&form, " %s", is(*part, "AXES") ? "[as LOOPS]" : *part);
    const char *found = *peek(r) ? tl_format(form.arena, "'%s'", peek(r)) : "the end of the line";
    tl_refuse_step(r->s, "expected %s, but found %s; the form is: %s%s", what, found, info->name,
                   tl_text_string(&form));
}

static bool accept(reader *r, const char *word)
{
    bool found = is(peek(r), word);
    r->next += found;
    return found;
}

/* -1 unless the text is all digits, and fits. */
static int64_t whole_number(const char *text)
{
    errno = 0;
    int64_t value = strtoll(text, NULL, 10);
    return !*text || text[strspn(text, DIGITS)] || errno ? -1 : value;
}

static int nest_number(const char *word)
{
    int64_t number = word[0] == 'n' ? whole_number(word + 1) : -1;
    return number <= INT_MAX ? (int)number : -1;
}

static _Noreturn void refuse_unknown_loop(const tl_schedule *s, const char *name)
{
    tl_text known = {.arena = &s->ir->arena};
    tl_nodes nests = tl_nests_under(s->ir, s->root);
    for (int i = nests.count - 1; i >= 0; i--)
        TL_EACH(range, tl_nest_open(nests.at[i]).loops)
            tl_text_add(&known, " %s", (const char *)range->data);
    tl_refuse_step(s, "there is no loop %s; the kernel has%s", name,
                   known.length ? tl_text_string(&known) : " none");
}

static void read_loop(reader *r)
{
    if (is_at_names(r))
        expected(r, "a loop");
    int loop = tl_loop_named(r->s, peek(r));
    if (loop == TL_NO_LOOP)
        refuse_unknown_loop(r->s, peek(r));
    TL_PUSH(&r->s->ir->arena, &r->step.loops, loop);
    r->next++;
}

static void read_loops(reader *r)
{
    do
        read_loop(r);
    while (!is_at_names(r));
}

static int read_choice(reader *r, const char *(*word_of)(int), int first, int last)
{
    tl_text choices = {.arena = &r->s->ir->arena};
    for (int i = first; i <= last; i++) {
        if (accept(r, word_of(i)))
            return i;
        tl_text_add(&choices, "%s%s", i == first ? "" : i == last ? " or " : ", ", word_of(i));
    }
    expected(r, tl_text_string(&choices));
}

static void read_part(reader *r, const char *part)
{
    tl_step *step = &r->step;
    if (is(part, "PLACE") && accept(r, "root")) {
        TL_PUSH(&r->s->ir->arena, &step->loops, TL_NO_LOOP);
    } else if (is(part, "LOOP") || is(part, "PLACE")) {
        read_loop(r);
    } else if (is(part, "LOOPS") || is(part, "AXES")) {
        if (is(part, "LOOPS") || accept(r, "as"))
            read_loops(r);
    } else if (is(part, "NEST")) {
        step->nest = nest_number(peek(r));
        if (step->nest < 0)
            expected(r, "a nest such as n1");
        r->next++;
    } else if (is(part, "NUMBER")) {
        step->amount = whole_number(peek(r));
        if (step->amount < 0)
            expected(r, "a whole number");
        r->next++;
    } else if (is(part, "KIND")) {
        step->amount = read_choice(r, kind_word, TL_LOOP_SERIAL, TL_LOOP_TMA);
    } else if (is(part, "SPACE")) {
        step->space = (tl_space)read_choice(r, space_word, TL_SPACE_OUTPUT, TL_SPACE_SHARED);
    } else if (!accept(r, part)) {
        expected(r, tl_format(&r->s->ir->arena, "'%s'", part));
    }
}

static tl_step_kind read_kind(reader *r)
{
    tl_text names = {.arena = &r->s->ir->arena};
    for (int kind = 0; kind < TL_STEP_KIND_COUNT; kind++)
        if (accept(r, tl_step_table[kind].name))
            return (tl_step_kind)kind;
    for (int kind = 0; kind < TL_STEP_KIND_COUNT; kind++)
        tl_text_add(&names, "%s%s", kind ? ", " : "", tl_step_table[kind].name);
    tl_refuse_step(r->s, "'%s' is no step; the steps are %s", peek(r), tl_text_string(&names));
}

/* After the arrow. Nests are numbered in order, so their names are only checked. Returns how many
 * it found. */
static int read_names(reader *r)
{
    int nests = 0;
    for (; nest_number(peek(r)) >= 0; r->next++, nests++)
        if (nest_number(peek(r)) != r->s->nest_count + nests)
            tl_refuse_step(r->s, "the next nest is n%d, not %s", r->s->nest_count + nests, peek(r));
    for (; *peek(r); r->next++) {
        const char *name = peek(r);
        if (!strspn(name, LETTERS) || name[strspn(name, LETTERS DIGITS "_")] || is(name, "root") ||
            nest_number(name) >= 0)
            tl_refuse_step(r->s,
                           "'%s' cannot name a loop; use A-Z or a-z, then also 0-9 and _, but "
                           "neither root nor a nest's name",
                           name);
        TL_PUSH(&r->s->ir->arena, &r->step.names, name);
    }
    return nests;
}

void tl_apply_line(tl_schedule *s, const tl_line *line)
{
    reader r = {.s = s, .line = line};
    r.step.kind = read_kind(&r);
    for (const char *const *part = tl_step_table[r.step.kind].form; *part; part++)
        read_part(&r, *part);
    if (!accept(&r, "->") && *peek(&r))
        expected(&r, "'->' or the end of the line");
    int nests = read_names(&r), names = r.step.names.count;

    tl_schedule_apply(s, r.step);
    const tl_step *step = &s->steps.at[s->steps.count - 1];
    int loops = s->loop_names.count - step->first_new_loop;
    if (nests > s->nest_count - step->first_new_nest)
        tl_refuse_step(s, "the step does not create n%d", s->nest_count);
    if (names && names != loops)
        tl_refuse_step(s, "the step creates %d loop%s, but names %d", loops, loops == 1 ? "" : "s",
                       names);
}
