/* Recursive descent. Every cycle of calls passes through parse_operand, which limits the depth. */
#include "frontend/notation/parser.h"

#include "support/limits.h"

_Static_assert(TL_MOST_INDICES <= 64, "a set of the indices in scope has a bit for each");

typedef struct parser {
    tl_source *source;
    tl_arena *arena;
    const tl_token *next;
    tl_statement *statement;
    int depth;
    tl_index_syntax *scope[TL_MOST_INDICES]; /* the innermost last */
    int scope_count;
    uint64_t used;          /* those that the innermost fold has mentioned so far */
    tl_subscript subscript; /* the one that is being read, if `read` is not NULL */
} parser;

static tl_syntax *parse_chain(parser *p, tl_precedence level);
static tl_syntax *parse_operand(parser *p);

/* ---- Tokens ---- */

tl_precedence tl_precedence_of(const tl_token *token)
{
    static const char *const operators[TL_PRECEDENCE_NONE][7] = {
        {"or"}, {"and"}, {"<", "<=", ">", ">=", "==", "!="}, {"+", "-"}, {"*", "/", "//", "%"}};
    for (int level = 0; token->kind == TL_TOKEN_MARK && level < TL_PRECEDENCE_NONE; level++)
        for (const char *const *word = operators[level]; *word; word++)
            if (tl_token_is(token, *word))
                return (tl_precedence)level;
    return TL_PRECEDENCE_NONE;
}

bool tl_dtype_named(const char *word, tl_dtype *dtype)
{
    for (*dtype = TL_BOOL; tl_dtype_size(*dtype); ++*dtype)
        if (strcmp(word, tl_dtype_name(*dtype)) == 0)
            return true;
    return false;
}

static _Noreturn void expected(parser *p, const char *what)
{
    const tl_token *found = p->next;
    if (found->kind == TL_TOKEN_BREAK)
        tl_source_fail(p->source, found->at, TL_ERR_ARGUMENT, "expected %s, but the statement ends",
                       what);
    tl_source_fail(p->source, found->at, TL_ERR_ARGUMENT, "expected %s, but found '%s'", what,
                   tl_source_quote(p->source, found->at));
}

static bool accept(parser *p, const char *word)
{
    bool is_next = tl_token_is(p->next, word);
    p->next += is_next;
    return is_next;
}

static void expect(parser *p, const char *word, const char *what)
{
    if (!accept(p, word))
        expected(p, what);
}

static const tl_token *expect_name(parser *p, const char *what)
{
    if (p->next->kind != TL_TOKEN_NAME)
        expected(p, what);
    return p->next++;
}

static bool is_literal(const tl_token *token)
{
    return token->kind == TL_TOKEN_INTEGER || token->kind == TL_TOKEN_FLOAT ||
           tl_token_is(token, "inf") || tl_token_is(token, "nan") || tl_token_is(token, "true") ||
           tl_token_is(token, "false");
}

/* ---- Nodes ---- */

/* Takes the next token as the node's own. */
static tl_syntax *begin(parser *p, tl_syntax_kind kind)
{
    tl_syntax *node = TL_NEW(p->arena, tl_syntax, 1);
    node->kind = kind;
    node->token = p->next++;
    node->at = node->token->at;
    return node;
}

static tl_syntax *finish(const parser *p, tl_syntax *node)
{
    node->at.end = p->next[-1].at.end;
    return node;
}

/* A node whose token is an operator, and comes after its first part. */
static tl_syntax *begin_after(parser *p, tl_syntax_kind kind, tl_syntax *first)
{
    tl_syntax *node = begin(p, kind);
    node->at.start = first->at.start;
    TL_PUSH(p->arena, &node->parts, first);
    return node;
}

static tl_syntax *parse_expression(parser *p)
{
    return parse_chain(p, TL_PRECEDENCE_OR);
}

/* From after the opening bracket to after the closing one. */
static void parse_list(parser *p, tl_syntaxes *items, const char *closing)
{
    if (accept(p, closing))
        return;
    do
        TL_PUSH(p->arena, items, parse_expression(p));
    while (accept(p, ","));
    expect(p, closing, *closing == ')' ? "',' or ')'" : "',' or ']'");
}

/* ---- Indices ---- */

/* It stays in scope until the caller drops it. Its own extent does not see it. */
static void declare_index(parser *p, tl_index_syntaxes *list)
{
    tl_index_syntax *index = TL_NEW(p->arena, tl_index_syntax, 1);
    index->name = expect_name(p, "the name of an index");
    for (int i = 0; i < list->count; i++)
        if (list->at[i]->name->word == index->name->word)
            tl_source_fail(p->source, index->name->at, TL_ERR_ARGUMENT,
                           "the index %s is listed twice", index->name->word);
    if (p->scope_count == TL_MOST_INDICES)
        tl_source_fail(p->source, index->name->at, TL_ERR_UNSUPPORTED,
                       "more than %d indices are in scope here, which is the limit",
                       TL_MOST_INDICES);
    if (accept(p, "<"))
        index->stated = parse_chain(p, TL_PRECEDENCE_SUM);
    p->scope[p->scope_count++] = index;
    TL_PUSH(p->arena, list, index);
    TL_PUSH(p->arena, &p->statement->indices, index);
    tl_map_put(p->arena, &p->statement->index_names, index->name->word, index);
}

static void note_use(parser *p, tl_index_syntax *index)
{
    tl_subscript last =
        index->uses.count ? index->uses.at[index->uses.count - 1] : (tl_subscript){0};
    bool is_noted = last.read == p->subscript.read && last.axis == p->subscript.axis;
    if (p->subscript.read && !is_noted)
        TL_PUSH(p->arena, &index->uses, p->subscript);
}

static tl_syntax *parse_name(parser *p)
{
    tl_syntax *node = begin(p, TL_SYNTAX_NAME);
    for (int i = p->scope_count - 1; i >= 0 && !node->index; i--) {
        if (p->scope[i]->name->word != node->token->word)
            continue;
        node->index = p->scope[i];
        p->used |= UINT64_C(1) << i;
        note_use(p, node->index);
    }
    return node;
}

/* ---- Folds ---- */

/* `max(a, b)` is a function, but `max(k) x[k]` and `max(k, l) x[k, l]` are folds. */
static bool starts_fold(const tl_token *name)
{
    static const char *const folds[] = {"sum", "prod", "mean", "argmax", "argmin"};
    for (int i = 0; i < TL_COUNT(folds); i++)
        if (tl_token_is(name, folds[i]))
            return true;
    if (!tl_token_is(name, "max") && !tl_token_is(name, "min"))
        return false;
    const tl_token *closing = name + 1 + name[1].span, *after = closing + 1, *item = name + 2;
    while (item < closing && !tl_token_is(item, ","))
        item += item->span + 1;
    return item == closing || after->kind == TL_TOKEN_NAME || is_literal(after) ||
           tl_token_is(after, "(") || tl_token_is(after, "if") || tl_token_is(after, "not");
}

static tl_syntax *parse_fold(parser *p)
{
    tl_syntax *fold = begin(p, TL_SYNTAX_FOLD);
    tl_subscript around = p->subscript;
    uint64_t used_before = p->used;
    int outer_count = p->scope_count;
    p->subscript.read = NULL;
    p->used = 0;

    p->next++;
    do
        declare_index(p, &fold->indices);
    while (accept(p, ","));
    expect(p, ")", "',' or ')' after a fold's index, as in sum(k) x[k] or sum(k < n) x[k]");
    TL_PUSH(p->arena, &fold->parts, parse_chain(p, TL_PRECEDENCE_PRODUCT));

    for (int i = 0; i < outer_count; i++) {
        if (p->used >> i & 1) {
            TL_PUSH(p->arena, &fold->outer, p->scope[i]);
            used_before |= UINT64_C(1) << i;
        }
    }
    p->used = used_before;
    p->scope_count = outer_count;
    p->subscript = around;
    return finish(p, fold);
}

/* ---- Expressions ---- */

static void parse_border(parser *p, tl_syntax *read)
{
    static const char *const borders[] = {[TL_BORDER_CONSTANT] = "constant",
                                          [TL_BORDER_CLAMP] = "clamp",
                                          [TL_BORDER_MIRROR] = "mirror",
                                          [TL_BORDER_WRAP] = "wrap"};
    for (int i = 0; i < TL_COUNT(borders) && !read->has_border; i++) {
        read->border = (tl_border)i;
        read->has_border = accept(p, borders[i]);
    }
    if (!read->has_border)
        expected(p, "a border: clamp, mirror, wrap or constant(value)");
    if (read->border != TL_BORDER_CONSTANT)
        return;
    expect(p, "(", "the border's value, as in constant(0)");
    read->fill = parse_expression(p);
    expect(p, ")", "')'");
}

static tl_syntax *parse_read(parser *p)
{
    tl_syntax *read = begin(p, TL_SYNTAX_READ);
    tl_subscript around = p->subscript;
    p->next++;
    for (bool more = !tl_token_is(p->next, "]"); more; more = accept(p, ",")) {
        p->subscript = (tl_subscript){read, read->parts.count};
        TL_PUSH(p->arena, &read->parts, parse_expression(p));
    }
    p->subscript.read = NULL;
    if (accept(p, ";"))
        parse_border(p, read);
    expect(p, "]", read->has_border ? "']'" : "',' or ']'");
    p->subscript = around;
    return finish(p, read);
}

static tl_syntax *parse_call(parser *p)
{
    tl_syntax *call = begin(p, TL_SYNTAX_CALL);
    p->next++;
    parse_list(p, &call->parts, ")");
    return finish(p, call);
}

static tl_syntax *parse_conditional(parser *p)
{
    tl_syntax *call = begin(p, TL_SYNTAX_CALL);
    TL_PUSH(p->arena, &call->parts, parse_expression(p));
    expect(p, "then", "'then'");
    TL_PUSH(p->arena, &call->parts, parse_expression(p));
    expect(p, "else", "'else'");
    TL_PUSH(p->arena, &call->parts, parse_expression(p));
    return finish(p, call);
}

static tl_syntax *parse_prefix(parser *p)
{
    tl_syntax *call = begin(p, TL_SYNTAX_CALL);
    TL_PUSH(p->arena, &call->parts,
            tl_token_is(call->token, "-") ? parse_operand(p)
                                          : parse_chain(p, TL_PRECEDENCE_COMPARISON));
    return finish(p, call);
}

static tl_syntax *parse_primary(parser *p)
{
    const tl_token *first = p->next;
    if (is_literal(first))
        return begin(p, TL_SYNTAX_LITERAL);
    if (first->kind == TL_TOKEN_NAME && tl_token_is(first + 1, "("))
        return starts_fold(first) ? parse_fold(p) : parse_call(p);
    if (first->kind == TL_TOKEN_NAME)
        return tl_token_is(first + 1, "[") ? parse_read(p) : parse_name(p);
    if (tl_token_is(first, "if"))
        return parse_conditional(p);
    if (tl_token_is(first, "-") || tl_token_is(first, "not"))
        return parse_prefix(p);
    expect(p, "(", "a value");
    tl_syntax *inner = parse_expression(p);
    expect(p, ")", "an operator or ')'");
    inner->at.start = first->at.start;
    return finish(p, inner);
}

static tl_syntax *parse_operand(parser *p)
{
    if (p->depth++ == TL_DEEPEST_NOTATION)
        tl_source_fail(p->source, p->next->at, TL_ERR_UNSUPPORTED,
                       "this nests more than %d deep, which is the limit; give a part of it a name",
                       TL_DEEPEST_NOTATION);
    tl_syntax *node = parse_primary(p);
    if (tl_token_is(p->next, "**")) {
        node = begin_after(p, TL_SYNTAX_CALL, node);
        TL_PUSH(p->arena, &node->parts, parse_operand(p));
        finish(p, node);
    }
    p->depth--;
    return node;
}

/* Operands that are joined by operators of this precedence, or of a tighter one. */
static tl_syntax *parse_chain(parser *p, tl_precedence level)
{
    if (level == TL_PRECEDENCE_NONE)
        return parse_operand(p);
    tl_syntax *first = parse_chain(p, level + 1), *chain = NULL;
    while (tl_precedence_of(p->next) == level) {
        const tl_token *joint = p->next;
        if (chain)
            p->next++;
        else
            chain = begin_after(p, TL_SYNTAX_CHAIN, first);
        tl_syntax *part = parse_chain(p, level + 1);
        part->joint = joint;
        TL_PUSH(p->arena, &chain->parts, part);
    }
    return chain ? finish(p, chain) : first;
}

/* ---- Statements ---- */

/* These words are names too, as in `input input: f32[4]`. */
static bool accept_heading(parser *p, const char *word)
{
    const tl_token *after = p->next + 1;
    return !tl_token_is(after, "[") && !tl_token_is(after, "=") && accept(p, word);
}

static void parse_input(parser *p, tl_statement *s)
{
    s->kind = TL_STATEMENT_INPUT;
    s->name = expect_name(p, "the input's name");
    expect(p, ":", "':' and a type, as in input x: f32[n]");
    if (!tl_dtype_named(p->next->word, &s->dtype))
        expected(p, "a type: bool, i8 to i64, u8 to u64, f16, bf16, f32 or f64");
    p->next++;
    if (accept(p, "["))
        parse_list(p, &s->shape, "]");
}

static void parse_definition(parser *p, tl_statement *s)
{
    s->is_output = accept_heading(p, "output");
    s->name = expect_name(p, s->is_output ? "the output's name" : "a statement");
    bool is_export = s->is_output && p->next->kind == TL_TOKEN_BREAK;
    s->kind = is_export ? TL_STATEMENT_EXPORT : TL_STATEMENT_DEFINITION;
    if (is_export)
        return;
    if (accept(p, "[") && !accept(p, "]")) {
        do
            declare_index(p, &s->axes);
        while (accept(p, ","));
        expect(p, "]", "',' or ']' after an index, as in y[i] or y[i < n]");
    }
    expect(p, "=", "'='");
    s->element = parse_expression(p);
}

bool tl_parse_statement(tl_source *source, const tl_token **next, tl_statement *statement)
{
    parser p = {source, &source->scratch.arena, *next, .statement = statement};
    *statement = (tl_statement){0};
    while (p.next->kind == TL_TOKEN_BREAK)
        p.next++;
    if (p.next->kind == TL_TOKEN_END)
        return false;
    if (accept_heading(&p, "input")) {
        parse_input(&p, statement);
    } else if (accept_heading(&p, "size")) {
        statement->kind = TL_STATEMENT_SIZE;
        statement->name = expect_name(&p, "the size's name");
    } else {
        parse_definition(&p, statement);
    }
    if (p.next->kind != TL_TOKEN_BREAK)
        expected(&p, statement->element ? "an operator or the end of the statement"
                                        : "the end of the statement");
    *next = p.next;
    return true;
}
