#include "frontend/notation/lexer.h"

#include "support/integer.h"
#include "support/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static const char *const keywords[] = {"if",  "then", "else",  "and", "or",
                                       "not", "true", "false", "inf", "nan"};

/* One that starts another comes after it. */
static const char *const marks[] = {"**", "//", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%",
                                    "<",  ">",  "=",  "(",  ")",  "[",  "]", ",", ":", ";"};

typedef struct lexer {
    tl_source *source;
    tl_arena *arena;
    TL_VEC(tl_token) tokens;
    TL_VEC(int) open; /* the tokens that are brackets with no partner yet */
} lexer;

static size_t word_length(const char *text)
{
    return *text && strchr(LETTERS, *text) ? strspn(text, LETTERS DIGITS) : 0;
}

static const char *keyword_at(const char *text, size_t length)
{
    for (int i = 0; i < TL_COUNT(keywords); i++)
        if (strlen(keywords[i]) == length && memcmp(text, keywords[i], length) == 0)
            return keywords[i];
    return NULL;
}

size_t tl_name_length(const char *text)
{
    size_t length = word_length(text);
    return keyword_at(text, length) ? 0 : length;
}

static tl_token read_word(lexer *l, const char *start)
{
    size_t length = word_length(start);
    tl_token token = {TL_TOKEN_MARK, .at = {start, start + length}, keyword_at(start, length)};
    if (token.word)
        return token;
    if (length > TL_LONGEST_NOTATION_NAME)
        tl_source_fail(l->source, token.at, TL_ERR_UNSUPPORTED,
                       "this name has %zu characters, and the limit is %d", length,
                       TL_LONGEST_NOTATION_NAME);
    char name[TL_LONGEST_NOTATION_NAME + 1] = "";
    memcpy(name, start, length);
    token.kind = TL_TOKEN_NAME;
    token.word = tl_ir_name(&l->source->scratch, name);
    return token;
}

/* strtod takes its decimal point from the host's locale, so it gets 1.5 as 15e-1. */
static double float_value(lexer *l, tl_excerpt whole, tl_excerpt fraction, int64_t exponent)
{
    int places = (int)(fraction.end - fraction.start);
    exponent = tl_min64(tl_max64(exponent, INT32_MIN), INT32_MAX) - places;
    return strtod(tl_format(l->arena, "%.*s%.*se%" PRId64, (int)(whole.end - whole.start),
                            whole.start, places, fraction.start, exponent),
                  NULL);
}

static tl_excerpt digits_at(const char *start)
{
    return (tl_excerpt){start, start + strspn(start, DIGITS)};
}

static tl_token read_number(lexer *l, const char *start)
{
    tl_excerpt whole = digits_at(start), fraction = digits_at(whole.end + (*whole.end == '.'));
    const char *end = fraction.end;
    int64_t exponent = 0;
    if (*end == 'e' || *end == 'E') {
        tl_excerpt digits = digits_at(end + 1 + (end[1] == '+' || end[1] == '-'));
        exponent = digits.end > digits.start ? strtoll(end + 1, NULL, 10) : 0;
        end = digits.end > digits.start ? digits.end : end;
    }
    tl_token token = {end == whole.end ? TL_TOKEN_INTEGER : TL_TOKEN_FLOAT,
                      .at = {start, end + strspn(end, LETTERS DIGITS ".")}, ""};
    if (token.at.end != end)
        tl_source_fail(l->source, token.at, TL_ERR_ARGUMENT,
                       "%s is not a number; a product needs a '*'",
                       tl_source_quote(l->source, token.at));
    errno = 0;
    if (token.kind == TL_TOKEN_INTEGER)
        token.integer = strtoll(start, NULL, 10);
    else
        token.real = float_value(l, whole, fraction, exponent);
    if (token.kind == TL_TOKEN_INTEGER ? errno == ERANGE : isinf(token.real))
        tl_source_fail(l->source, token.at, TL_ERR_ARGUMENT, "%s does not fit in %s",
                       tl_source_quote(l->source, token.at),
                       token.kind == TL_TOKEN_INTEGER ? "i64" : "f64");
    return token;
}

static _Noreturn void refuse_character(lexer *l, const char *c)
{
    static const char *const hints[] = {['^'] = "; a power is '**'",
                                        ['&'] = "; write 'and'",
                                        ['|'] = "; write 'or'",
                                        ['!'] = "; write 'not'",
                                        ['?'] = "; write 'if c then a else b'"};
    unsigned char byte = (unsigned char)*c;
    tl_excerpt at = {c, c + 1};
    if (byte > 0x7F)
        tl_source_fail(l->source, at, TL_ERR_ARGUMENT,
                       "this character is not ASCII, so it may stand only in a comment");
    if (byte < ' ' || byte == 0x7F)
        tl_source_fail(l->source, at, TL_ERR_ARGUMENT,
                       "the control character 0x%02x has no meaning here", byte);
    tl_source_fail(l->source, at, TL_ERR_ARGUMENT, "'%c' has no meaning here%s", byte,
                   byte < TL_COUNT(hints) && hints[byte] ? hints[byte] : "");
}

static tl_token read_token(lexer *l, const char *c)
{
    if (word_length(c))
        return read_word(l, c);
    if (strspn(c + (*c == '.'), DIGITS))
        return read_number(l, c);
    if (*c == '\n' || *c == '\r' || (*c == ';' && !l->open.count))
        return (tl_token){TL_TOKEN_BREAK, .at = {c, c + 1}, ""};
    for (int i = 0; i < TL_COUNT(marks); i++)
        if (strncmp(c, marks[i], strlen(marks[i])) == 0)
            return (tl_token){TL_TOKEN_MARK, .at = {c, c + strlen(marks[i])}, marks[i]};
    refuse_character(l, c);
}

static _Noreturn void refuse_unclosed(lexer *l)
{
    const tl_token *opening = &l->tokens.at[l->open.at[l->open.count - 1]];
    tl_source_fail(l->source, opening->at, TL_ERR_ARGUMENT, "this '%s' is never closed",
                   opening->word);
}

/* For the token that comes next. */
static void pair_bracket(lexer *l, const tl_token *token)
{
    if (tl_token_is(token, "(") || tl_token_is(token, "["))
        TL_PUSH(l->arena, &l->open, l->tokens.count);
    if (!tl_token_is(token, ")") && !tl_token_is(token, "]"))
        return;
    if (!l->open.count)
        tl_source_fail(l->source, token->at, TL_ERR_ARGUMENT, "this '%s' closes nothing",
                       token->word);
    int first = l->open.at[--l->open.count];
    tl_token *opening = &l->tokens.at[first];
    if (tl_token_is(opening, "(") != tl_token_is(token, ")"))
        tl_source_fail(l->source, token->at, TL_ERR_ARGUMENT,
                       "this '%s' does not close the '%s' on line %d", token->word, opening->word,
                       tl_source_line(l->source, opening->at));
    opening->span = l->tokens.count - first;
}

static const char *skip_blanks(const lexer *l, const char *c)
{
    for (;;) {
        c += strspn(c, l->open.count ? " \t\r\n" : " \t");
        if (*c != '#')
            return c;
        c += strcspn(c, "\r\n");
    }
}

const tl_token *tl_tokenize(tl_source *source)
{
    lexer l = {source, .arena = &source->scratch.arena};
    const char *c = skip_blanks(&l, source->text);
    while (*c) {
        tl_token token = read_token(&l, c);
        pair_bracket(&l, &token);
        TL_PUSH(l.arena, &l.tokens, token);
        c = skip_blanks(&l, token.at.end);
    }
    if (l.open.count)
        refuse_unclosed(&l);
    TL_PUSH(l.arena, &l.tokens, {TL_TOKEN_BREAK, .at = {c, c}, ""});
    TL_PUSH(l.arena, &l.tokens, {TL_TOKEN_END, .at = {c, c}, ""});
    return l.tokens.at;
}
