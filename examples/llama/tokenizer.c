#include "tokenizer.h"

#include <math.h>
#include <stddef.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE }; /* the kinds of token */
#define SPACE_MARK "\xE2\x96\x81"                                  /* SentencePiece's space */

/* GPT-2's style first cuts text into words, by a pattern that goes with the vocabulary. */
static const struct {
    const char *name, *pattern;
    bool is_llama3; /* which has a start token, and takes a word whole if that is a token */
} splitters[] = {
    {"gpt-2", "'(?:[stmd]|re|ve|ll)| ?(?:\\pL+|\\pN+|[^\\s\\pL\\pN]+)|\\s+(?!\\S)|\\s+", false},
    {"smollm", "'(?:[stmd]|re|ve|ll)|\\pN| ?(?:\\pL+|[^\\s\\pL\\pN]+)|\\s+(?![^\\s\\pN])|\\s+",
     false},
    {"llama-bpe",
     "'(?i:[stmd]|re|ve|ll)|[^\\r\\n\\pL\\pN]?\\pL+|\\pN{1,3}| ?[^\\s\\pL\\pN]+[\\r\\n]*|"
     "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+",
     true},
};

/* ---- Tables from a text to its number ---- */

typedef struct entry {
    const char *at;
    uint32_t length;
    int number;
} entry;

typedef struct table {
    entry *entries;
    int count;
} table;

static int compare_entries(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    return compare_texts((text){x->at, x->length}, (text){y->at, y->length});
}

static table read_table(const gguf *file, const char *key)
{
    gguf_values texts = gguf_setting(file, key);
    if (texts.count == 0 || texts.count > 1 << 24)
        die("the setting %s is missing or too long", key);
    table t = {allocate(texts.count, sizeof(entry)), (int)texts.count};
    for (int i = 0; i < t.count; i++) {
        text next = gguf_next_text(&texts);
        t.entries[i] = (entry){next.at, next.length, i};
    }
    qsort(t.entries, t.count, sizeof(entry), compare_entries);
    return t;
}

static int look_up(table t, text key)
{
    entry wanted = {key.at, key.length, 0};
    const entry *found = bsearch(&wanted, t.entries, t.count, sizeof(entry), compare_entries);
    return found ? found->number : -1;
}

/* ---- The vocabulary ---- */

typedef struct token_facts {
    const entry *entry;
    int kind;
    float score;
} token_facts;

struct tokenizer {
    table tokens, merges;
    token_facts *facts;
    token_list markers;   /* the tokens that are matched as they are written */
    pcre2_code *splitter; /* NULL for SentencePiece */
    bool takes_whole_words, adds_space;
    int start;
    char spellings[256][4]; /* of each byte, in the vocabulary */
};

static text token_text(const tokenizer *t, int token)
{
    return (text){t->facts[token].entry->at, t->facts[token].entry->length};
}

static void open_gpt2(tokenizer *t, const gguf *file)
{
    text name = gguf_text(file, "tokenizer.ggml.pre", NULL);
    for (size_t i = 0; i < COUNT(splitters); i++)
        if (compare_texts(name, text_of(splitters[i].name)) == 0) {
            t->splitter = pcre2_compile((PCRE2_SPTR)splitters[i].pattern, PCRE2_ZERO_TERMINATED,
                                        PCRE2_UTF | PCRE2_UCP, &(int){0}, &(size_t){0}, NULL);
            t->takes_whole_words = splitters[i].is_llama3;
        }
    if (!t->splitter)
        die("the tokenizer splits words as '%.*s'; supported are gpt-2, smollm and llama-bpe",
            SHOWN(name));
    t->merges = read_table(file, "tokenizer.ggml.merges");
    /* A visible character of Latin-1 stands for itself, and the others count up from U+0100. */
    for (int byte = 0, next = 0x100; byte < 256; byte++) {
        bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
        int code = is_visible ? byte : next++;
        t->spellings[byte][0] = (char)(code < 0x80 ? code : 0xC0 | code >> 6);
        t->spellings[byte][1] = (char)(code < 0x80 ? 0 : 0x80 | (code & 0x3F));
    }
}

static void open_sentencepiece(tokenizer *t, const gguf *file)
{
    gguf_values scores = gguf_setting(file, "tokenizer.ggml.scores");
    for (int i = 0; i < t->tokens.count; i++)
        t->facts[i].score = (float)gguf_next_number(&scores);
    t->adds_space = gguf_number(file, "tokenizer.ggml.add_space_prefix", true) != 0;
    for (int byte = 0; byte < 256; byte++)
        t->spellings[byte][0] = (char)byte;
    memcpy(t->spellings[' '], SPACE_MARK, sizeof SPACE_MARK);
}

tokenizer *tokenizer_open(const gguf *file)
{
    text style = gguf_text(file, "tokenizer.ggml.model", NULL);
    bool is_gpt2 = compare_texts(style, text_of("gpt2")) == 0;
    if (!is_gpt2 && compare_texts(style, text_of("llama")) != 0)
        die("the tokenizer is '%.*s'; supported are gpt2 and llama", SHOWN(style));
    tokenizer *t = allocate(1, sizeof *t);
    t->tokens = read_table(file, "tokenizer.ggml.tokens");
    int count = t->tokens.count;
    t->facts = allocate(count, sizeof *t->facts);
    t->markers.at = allocate(count, sizeof(int));
    for (int i = 0; i < count; i++)
        t->facts[t->tokens.entries[i].number].entry = &t->tokens.entries[i];
    gguf_values kinds = gguf_setting(file, "tokenizer.ggml.token_type");
    for (int i = 0; i < count; i++) {
        double kind = gguf_next_number(&kinds);
        t->facts[i].kind = kind >= NORMAL && kind <= BYTE ? (int)kind : UNUSED;
        if (kind >= UNKNOWN && kind <= USER_DEFINED && token_text(t, i).length)
            t->markers.at[t->markers.count++] = i;
    }
    (is_gpt2 ? open_gpt2 : open_sentencepiece)(t, file);
    t->start = gguf_number(file, "tokenizer.ggml.add_bos_token", !is_gpt2 || t->takes_whole_words)
                   ? gguf_integer(file, "tokenizer.ggml.bos_token_id", 0, count - 1, REQUIRED)
                   : -1;
    return t;
}

void tokenizer_close(tokenizer *t)
{
    pcre2_code_free(t->splitter);
    free(t->tokens.entries);
    free(t->merges.entries);
    free(t->facts);
    free(t->markers.at);
    free(t);
}

int vocabulary_size(const tokenizer *t)
{
    return t->tokens.count;
}

int start_token(const tokenizer *t)
{
    return t->start;
}

bool is_control_token(const tokenizer *t, int token)
{
    return t->facts[token].kind == CONTROL;
}

/* ---- Merging the characters of a word into tokens ---- */

/* A word is a list of pieces, each known by the position of its first byte. */
typedef struct piece {
    size_t previous, next;
    double rank; /* of its merge with the next piece; the lowest goes first, and infinity never */
} piece;

typedef struct word {
    const tokenizer *tokenizer;
    char *bytes, *scratch;
    size_t length;
    piece *pieces;
    size_t *winners; /* a tournament between the pieces: node i has the children 2i and 2i + 1 */
} word;

static double merge_rank(const word *w, size_t left)
{
    const tokenizer *t = w->tokenizer;
    size_t right = w->pieces[left].next;
    if (right == w->length)
        return INFINITY;
    size_t end = w->pieces[right].next;
    if (!t->splitter) {
        int token = look_up(t->tokens, (text){w->bytes + left, end - left});
        return token < 0 ? INFINITY : -t->facts[token].score;
    }
    memcpy(w->scratch, w->bytes + left, right - left);
    w->scratch[right - left] = ' ';
    memcpy(w->scratch + (right - left) + 1, w->bytes + right, end - right);
    int rank = look_up(t->merges, (text){w->scratch, end - left + 1});
    return rank < 0 ? INFINITY : (double)rank;
}

static void set_rank(word *w, size_t at, double rank)
{
    w->pieces[at].rank = rank;
    w->winners[w->length + at] = at;
    for (size_t node = (w->length + at) / 2; node > 0; node /= 2) {
        size_t a = w->winners[2 * node], b = w->winners[2 * node + 1];
        double x = w->pieces[a].rank, y = w->pieces[b].rank;
        w->winners[node] = x < y || (x == y && a < b) ? a : b;
    }
}

static void merge_pieces(word *w)
{
    piece *p = w->pieces;
    for (size_t at = 0, last = 0; at < w->length; at++) {
        if (at > 0 && (w->bytes[at] & 0xC0) != 0x80) { /* a character of UTF-8 starts here */
            p[at].previous = last;
            last = at;
        }
        p[last].next = at + 1;
    }
    for (size_t at = 0; at < w->length; at++)
        set_rank(w, at, p[at].next ? merge_rank(w, at) : INFINITY);
    for (size_t left; p[left = w->winners[1]].rank < INFINITY;) {
        set_rank(w, p[left].next, INFINITY);
        p[left].next = p[p[left].next].next;
        p[p[left].next].previous = left;
        set_rank(w, left, merge_rank(w, left));
        if (left > 0)
            set_rank(w, p[left].previous, merge_rank(w, p[left].previous));
    }
}

/* A piece that is no token goes byte by byte. A byte without a token is left out, as in training.
 */
static void add_piece(const tokenizer *t, text spelled, token_list *out)
{
    int token = look_up(t->tokens, spelled);
    if (token >= 0)
        out->at[out->count++] = token;
    for (size_t i = 0; token < 0 && !t->splitter && i < spelled.length; i++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", (unsigned char)spelled.at[i]);
        out->at[out->count] = look_up(t->tokens, text_of(name));
        out->count += out->at[out->count] >= 0;
    }
}

static void add_word(const tokenizer *t, text raw, token_list *out)
{
    word w = {t, allocate(raw.length + 1, 3), .scratch = allocate(raw.length + 1, 3)};
    for (ptrdiff_t i = t->adds_space ? -1 : 0; i < (ptrdiff_t)raw.length; i++) {
        const char *spelling = t->spellings[i < 0 ? ' ' : (unsigned char)raw.at[i]];
        do
            w.bytes[w.length++] = *spelling++;
        while (*spelling);
    }
    w.pieces = allocate(w.length, sizeof *w.pieces);
    w.winners = allocate(2 * w.length, sizeof *w.winners);
    if (t->takes_whole_words && look_up(t->tokens, (text){w.bytes, w.length}) >= 0)
        w.pieces[0].next = w.length;
    else
        merge_pieces(&w);
    for (size_t at = 0; at < w.length; at = w.pieces[at].next)
        add_piece(t, (text){w.bytes + at, w.pieces[at].next - at}, out);
    free(w.bytes);
    free(w.scratch);
    free(w.pieces);
    free(w.winners);
}

/* ---- Text ---- */

static void add_plain_text(const tokenizer *t, text plain, token_list *out)
{
    if (!t->splitter) {
        if (plain.length)
            add_word(t, plain, out);
        return;
    }
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    for (size_t at = 0, end; at < plain.length; at = end) {
        /* The first match checks all the text. */
        int status = pcre2_match(t->splitter, (PCRE2_SPTR)plain.at, plain.length, at,
                                 PCRE2_ANCHORED | (at ? PCRE2_NO_UTF_CHECK : 0), match, NULL);
        if (status < 0) {
            PCRE2_UCHAR reason[128];
            pcre2_get_error_message(status, reason, sizeof reason);
            die("cannot split the text into words: %s", (const char *)reason);
        }
        end = pcre2_get_ovector_pointer(match)[1];
        add_word(t, (text){plain.at + at, end - at}, out);
    }
    pcre2_match_data_free(match);
}

/* The longest marker that a text starts with, or -1. */
static int leading_marker(const tokenizer *t, text rest)
{
    int best = -1;
    for (size_t i = 0; i < t->markers.count; i++) {
        text marker = token_text(t, t->markers.at[i]);
        if (marker.length <= rest.length && memcmp(marker.at, rest.at, marker.length) == 0 &&
            (best < 0 || marker.length > token_text(t, best).length))
            best = t->markers.at[i];
    }
    return best;
}

token_list tokenize(const tokenizer *t, text input)
{
    /* At worst each byte brings a space mark with it, and both go byte by byte. */
    token_list out = {allocate(input.length + 1, 6 * sizeof(int)), 0};
    if (t->start >= 0)
        out.at[out.count++] = t->start;
    size_t start = 0;
    for (size_t at = 0; at < input.length;) {
        int marker = leading_marker(t, (text){input.at + at, input.length - at});
        if (marker < 0) {
            at++;
            continue;
        }
        add_plain_text(t, (text){input.at + start, at - start}, &out);
        out.at[out.count++] = marker;
        start = at += token_text(t, marker).length;
    }
    add_plain_text(t, (text){input.at + start, input.length - start}, &out);
    return out;
}

/* Prints the byte whose spelling a text starts with, and returns the length of that spelling. */
static size_t print_byte(const tokenizer *t, text rest)
{
    for (int byte = 0; byte < 256; byte++) {
        size_t length = strlen(t->spellings[byte]);
        if (length && length <= rest.length && memcmp(rest.at, t->spellings[byte], length) == 0) {
            putchar(byte);
            return length;
        }
    }
    putchar(*rest.at);
    return 1;
}

void print_token(const tokenizer *t, int token)
{
    text spelled = token_text(t, token);
    int kind = t->facts[token].kind;
    if (kind == BYTE && spelled.length == strlen("<0x00>"))
        putchar((int)strtol((char[]){spelled.at[3], spelled.at[4], '\0'}, NULL, 16));
    else if (kind == USER_DEFINED)
        fwrite(spelled.at, 1, spelled.length, stdout);
    for (size_t at = 0; kind == NORMAL && at < spelled.length;)
        at += print_byte(t, (text){spelled.at + at, spelled.length - at});
}
