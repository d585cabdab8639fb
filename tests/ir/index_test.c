/* The index simplifier against brute force, and the simplifications that lowering relies on. */
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "ir/loop/loop.h"
#include "ir/print/print.h"
#include "ir/verify/verify.h"
#include "tests/common/dice.h"
#include "tests/common/ir_test.h"

#include <string.h>

/* ---- Expressions as written, beside the nodes that they simplify to ---- */

/* Extents depend only on earlier variables, and none on those from K on. */
enum { N, M, I, K, J, LANE, VARIABLES, SYMBOL_VALUES = 5, MAX_POINTS = 400 };

typedef enum form {
    NUMBER,
    VARIABLE,
    ADD,
    SUB,
    MUL,
    DIV,
    DIV_UP,
    MOD,
    MIN,
    MAX,
    LT,
    LE,
    EQ,
    NE,
    AND,
    NOT,
    SELECT,
    SUBSTITUTE
} form;

typedef struct tree {
    form form;
    int64_t number; /* or which variable */
    const struct tree *a, *b, *c;
    unsigned variables; /* a bit for each that must have a value */
    tl_node *node;
} tree;

typedef struct point {
    int64_t at[VARIABLES];
    unsigned empty; /* the variables whose range is empty here */
} point;

typedef struct world {
    tl_ir *ir;
    dice dice;
    uint64_t seed;
    tl_node *variables[VARIABLES];
    const tree *extents[VARIABLES];
    point points[MAX_POINTS];
    int point_count, points_seen;
} world;

static int64_t floor_quotient(int64_t a, int64_t divisor)
{
    int64_t quotient = a / divisor;
    return quotient * divisor > a ? quotient - 1 : quotient;
}

static int64_t value_of(const tree *t, point p)
{
    if (t->form == SUBSTITUTE) {
        p.at[t->number] = value_of(t->b, p);
        return value_of(t->a, p);
    }
    int64_t a = t->a ? value_of(t->a, p) : 0, b = t->b ? value_of(t->b, p) : 0;
    int64_t divisor = b < 1 ? 1 : b;
    switch (t->form) {
    case NUMBER: return t->number;
    case VARIABLE: return p.at[t->number];
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return floor_quotient(a, divisor);
    case DIV_UP: return -floor_quotient(-a, divisor);
    case MOD: return a - divisor * floor_quotient(a, divisor);
    case MIN: return a < b ? a : b;
    case MAX: return a > b ? a : b;
    case LT: return a < b;
    case LE: return a <= b;
    case EQ: return a == b;
    case NE: return a != b;
    case AND: return a && b;
    case NOT: return !a;
    default: return value_of(t->c, p) ? a : b;
    }
}

static tl_node *node_of(world *w, const tree *t)
{
    static tl_node *(*const builders[])(tl_ir *, tl_node *, tl_node *) = {
        [ADD] = tl_ix_add,       [SUB] = tl_ix_sub, [MUL] = tl_ix_mul, [DIV] = tl_ix_div,
        [DIV_UP] = tl_ix_div_up, [MOD] = tl_ix_mod, [MIN] = tl_ix_min, [MAX] = tl_ix_max,
        [LT] = tl_ix_lt,         [LE] = tl_ix_le,   [EQ] = tl_ix_eq,   [AND] = tl_ir_and};
    switch (t->form) {
    case NUMBER: return tl_ix(w->ir, t->number);
    case VARIABLE: return w->variables[t->number];
    case NE: return tl_ir_binary(w->ir, TL_IR_NE, t->a->node, t->b->node);
    case NOT: return tl_ir_not(w->ir, t->a->node);
    case SELECT: return tl_ir_select(w->ir, t->c->node, t->a->node, t->b->node);
    case SUBSTITUTE:
        return tl_ir_substitute(w->ir, t->a->node, TL_LIST(w->variables[t->number]),
                                TL_LIST(t->b->node));
    default: return builders[t->form](w->ir, t->a->node, t->b->node);
    }
}

static int64_t simplified_value(world *w, tl_node *node, const point *p)
{
    bindings given = {{w->variables, VARIABLES}, (const tl_bits *)p->at};
    return (int64_t)evaluate_scalar(w->ir, node, given);
}

static const char *shown(world *w, const tree *t)
{
    return t ? tl_show(w->ir, t->node) : "";
}

static void report(world *w, const tree *t, const point *p, const char *fault)
{
    static const char *const names[] = {"number", "variable", "add", "sub", "mul",    "div",
                                        "div_up", "mod",      "min", "max", "lt",     "le",
                                        "eq",     "ne",       "and", "not", "select", "substitute"};
    for (int v = 0; v < VARIABLES; v++)
        print_error("%s = %lld, below %s\n", tl_show(w->ir, w->variables[v]), (long long)p->at[v],
                    v < I ? "no limit" : shown(w, w->extents[v]));
    fail_msg("seed %llu: %s(%s; %s; %s) became %s, and %s", (unsigned long long)w->seed,
             names[t->form], shown(w, t->a), shown(w, t->b), shown(w, t->c), shown(w, t), fault);
}

/* The first point from `p` on at which the given variables have values, or NULL. */
static const point *next_point(const world *w, const point *p, unsigned needed)
{
    for (; p < w->points + w->point_count; p++)
        if (!(p->empty & needed))
            return p;
    return NULL;
}

static const tree *grow(world *w, tree plan)
{
    tree *t = TL_NEW(&w->ir->arena, tree, 1);
    *t = plan;
    t->variables |=
        (t->a ? t->a->variables : 0) | (t->b ? t->b->variables : 0) | (t->c ? t->c->variables : 0);
    t->node = node_of(w, t);
    if (!t->a)
        return t;

    int64_t multiple = t->node->type == TL_INDEX ? tl_ix_multiple(t->node) : 1;
    for (const point *p = w->points; (p = next_point(w, p, t->variables)); p++) {
        int64_t value = value_of(t, *p);
        if (simplified_value(w, t->node, p) != value)
            report(w, t, p, "its value changed");
        if (multiple ? value % multiple : value)
            report(w, t, p, "tl_ix_multiple does not divide it");
    }
    return t;
}

static const tree *number(world *w, int64_t value)
{
    return grow(w, (tree){NUMBER, .number = value});
}

static const tree *variable(world *w, int which)
{
    unsigned implied = which < I ? 0 : w->extents[which]->variables;
    return grow(w, (tree){VARIABLE, .number = which, .variables = 1u << which | implied});
}

static const tree *apply(world *w, form op, const tree *a, const tree *b)
{
    return grow(w, (tree){op, .a = a, .b = b});
}

/* ---- Random worlds and expressions ---- */

static const tree *random_factor(world *w)
{
    static const int factors[] = {1, 2, 2, 3, 4, 4, 6, 8, 12};
    return number(w, ONE_OF(&w->dice, factors));
}

/* The extents that views and schedules give: sizes, counts of tiles, tails and triangles. */
static const tree *random_extent(world *w, int which)
{
    const tree *size =
        one_in(&w->dice, 2) ? variable(w, roll(&w->dice, N, M)) : number(w, roll(&w->dice, 2, 9));
    const tree *tile = number(w, roll(&w->dice, 2, 4));
    switch (roll(&w->dice, 0, which == I ? 4 : 7)) {
    case 0: return apply(w, DIV_UP, size, tile);
    case 1: return apply(w, MAX, apply(w, SUB, size, tile), number(w, 0));
    case 2: return tile;
    case 3: return apply(w, MUL, size, variable(w, M));
    case 5: return apply(w, MIN, tile, apply(w, SUB, size, apply(w, MUL, tile, variable(w, I))));
    case 6: return apply(w, ADD, variable(w, I), number(w, roll(&w->dice, 0, 1)));
    default: return size;
    }
}

/* Keeps every point while they fit, and a fair sample after that. */
static void enumerate(world *w, point p, int which)
{
    if (which == VARIABLES) {
        int slot = w->points_seen++;
        slot = slot < MAX_POINTS ? w->point_count++ : roll(&w->dice, 0, slot);
        if (slot < MAX_POINTS)
            w->points[slot] = p;
        return;
    }
    int64_t extent = which < I ? SYMBOL_VALUES : value_of(w->extents[which], p);
    if (extent < 1)
        p.empty |= 1u << which;
    do
        enumerate(w, p, which + 1);
    while (++p.at[which] < extent);
}

static void populate(world *w)
{
    w->variables[N] = make_symbol(w->ir, "n", 0);
    w->variables[M] = make_symbol(w->ir, "m", 1);
    static const char *const names[] = {[I] = "i", [K] = "k", [J] = "j"};
    for (int v = I; v < LANE; v++) {
        w->extents[v] = random_extent(w, v);
        w->variables[v] = tl_ir_range(w->ir, names[v], w->extents[v]->node);
    }
    w->extents[LANE] = number(w, 2);
    w->variables[LANE] = tl_ir_lane(w->ir, 2);
    enumerate(w, (point){0}, 0);
}

static const tree *random_index(world *w, int depth);

static const tree *random_condition(world *w, int depth)
{
    form op = (form)roll(&w->dice, LT, depth > 1 ? NOT : NE);
    if (op == NOT)
        return apply(w, NOT, random_condition(w, depth - 1), NULL);
    const tree *a = op == AND ? random_condition(w, depth - 1) : random_index(w, depth);
    return apply(w, op, a, op == AND ? random_condition(w, depth - 1) : random_index(w, depth / 2));
}

static const tree *random_divisor(world *w)
{
    switch (roll(&w->dice, 0, 7)) {
    case 0: return w->extents[roll(&w->dice, I, J)];
    case 1: return variable(w, roll(&w->dice, N, M));
    case 2: return random_index(w, 1);
    default: return random_factor(w);
    }
}

/* Replaces a range on which no extent depends by a value that it can take. */
static const tree *random_substitution(world *w, const tree *a, int depth)
{
    int which = roll(&w->dice, K, LANE);
    const tree *value = apply(w, MOD, random_index(w, depth), w->extents[which]);
    return grow(w, (tree){SUBSTITUTE, which, a, value, .variables = variable(w, which)->variables});
}

/* scale * (a / d) + a % d, which recombines only when scale is d. */
static const tree *random_digits(world *w, const tree *a)
{
    const tree *divisor = random_divisor(w);
    const tree *scale = one_in(&w->dice, 4) ? random_divisor(w) : divisor;
    const tree *high = apply(w, DIV, a, divisor);
    if (one_in(&w->dice, 3))
        high = apply(w, MOD, high, random_divisor(w));
    return apply(w, ADD, apply(w, MUL, scale, high), apply(w, MOD, a, divisor));
}

static const tree *random_index(world *w, int depth)
{
    if (depth <= 0)
        return one_in(&w->dice, 4) ? number(w, roll(&w->dice, -7, 12))
                                   : variable(w, roll(&w->dice, 0, VARIABLES - 1));
    const tree *a = random_index(w, depth - 1);
    int shallower = roll(&w->dice, 0, depth - 1), inner = roll(&w->dice, I, LANE);
    switch (roll(&w->dice, 0, 15)) {
    case 0:
    case 1: return apply(w, ADD, apply(w, MUL, a, w->extents[inner]), variable(w, inner));
    case 2: return apply(w, ADD, a, random_index(w, shallower));
    case 3: return apply(w, SUB, a, random_index(w, shallower));
    case 4: return apply(w, MUL, a, random_index(w, 0));
    case 5: return apply(w, MUL, a, random_factor(w));
    case 6:
    case 7: return apply(w, DIV, a, random_divisor(w));
    case 8:
    case 9: return apply(w, MOD, a, random_divisor(w));
    case 10: return apply(w, DIV_UP, a, random_factor(w));
    case 11: return apply(w, MIN, a, random_index(w, shallower));
    case 12: return apply(w, MAX, a, random_index(w, shallower));
    case 13: return random_substitution(w, a, shallower);
    case 14: return random_digits(w, a);
    default: {
        const tree *b = random_index(w, shallower);
        return grow(w, (tree){SELECT, .a = a, .b = b, .c = random_condition(w, shallower)});
    }
    }
}

/* ---- Properties ---- */

/* Asks for the proof that fails by the least. Returns whether the tightest true one is found. */
static bool check_proofs(world *w, const tree *a, const tree *b)
{
    const point *worst = NULL;
    int64_t excess = INT64_MIN;
    for (const point *p = w->points; (p = next_point(w, p, a->variables | b->variables)); p++) {
        int64_t difference = value_of(a, *p) - value_of(b, *p);
        if (difference > excess) {
            excess = difference;
            worst = p;
        }
    }
    if (!worst)
        return false;
    const tree *limit = apply(w, ADD, b, number(w, excess - 1));
    const tree *claim = apply(w, LE, a, limit);
    if (tl_ix_prove_le(w->ir, a->node, limit->node))
        report(w, claim, worst, "it is false but was proved");
    return tl_ix_prove_le(w->ir, a->node, tl_ix_affine(w->ir, 1, b->node, excess));
}

/* Returns whether the index has a stride other than 0. */
static bool check_stride(world *w, const tree *t, int which)
{
    tl_node *stride = tl_ix_stride(w->ir, t->node, w->variables[which]);
    if (!stride)
        return false;
    assert_false(tl_depends_on(stride, w->variables[which]));
    for (const point *p = w->points; (p = next_point(w, p, t->variables)); p++) {
        point start = *p;
        start.at[which] = 0;
        if (value_of(t, *p) != value_of(t, start) + simplified_value(w, stride, p) * p->at[which])
            report(w, t, p, "its stride is wrong");
    }
    return !tl_is_value(stride, 0);
}

static void check_canonical(world *w, const tree *t)
{
    tl_node *lane = w->variables[LANE];
    tl_node *scalar = tl_ir_substitute(w->ir, t->node, TL_LIST(lane), TL_LIST(tl_ix(w->ir, 1)));
    tl_node *closed = tl_ir_cast(w->ir, TL_I64, scalar);
    for (int v = J; v >= I; v--)
        if (w->variables[v]->op == TL_IR_RANGE)
            closed = tl_ir_reduce(w->ir, TL_SUM, TL_LIST(w->variables[v]), closed);
    tl_verify(w->ir, closed, TL_LEVEL_EXPR, "simplification");
}

IR_TEST(random_indices_keep_their_values)
{
    enum { TREES = 12 };
    seed_range seeds = seeds_to_try(300);
    uint64_t proofs = 0, strides = 0;
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        tl_ir scratch = {.arena.trap = ir->arena.trap};
        world w = {.ir = &scratch, .dice = {seed}, .seed = seed};
        populate(&w);
        for (int i = 0; i < TREES; i++) {
            const tree *t = random_index(&w, roll(&w.dice, 1, 4));
            proofs += check_proofs(&w, t, random_index(&w, roll(&w.dice, 0, 2)));
            strides += check_stride(&w, t, roll(&w.dice, K, LANE));
            check_canonical(&w, t);
        }
        tl_arena_free(&scratch.arena);
    }
    /* Giving up is always sound, so see that it is not the usual answer. */
    if (seeds.count >= 100) {
        assert_true(proofs > seeds.count * TREES / 10);
        assert_true(strides > seeds.count * TREES / 25);
    }
}

/* ---- Simplifications that must happen ---- */

/* Reads integers, one-letter variables, + - * / % < and parentheses, min as '&' and max as '|'. */
typedef struct reader {
    tl_ir *ir;
    const char *next;
    tl_node *variables[26];
} reader;

static tl_node *read_level(reader *r, int level);

static tl_node *read_operand(reader *r)
{
    r->next += strspn(r->next, " ");
    char first = *r->next++;
    if (first >= 'a' && first <= 'z')
        return r->variables[first - 'a'];
    if (first == '(') {
        tl_node *inside = read_level(r, 0);
        r->next++;
        return inside;
    }
    int64_t value = first - '0';
    while (*r->next >= '0' && *r->next <= '9')
        value = 10 * value + (*r->next++ - '0');
    return tl_ix(r->ir, value);
}

static tl_node *read_level(reader *r, int level)
{
    static const char *const operators[] = {"<", "&|", "+-", "*/%"};
    static tl_node *(*const builders[128])(tl_ir *, tl_node *, tl_node *) = {
        ['<'] = tl_ix_lt,  ['&'] = tl_ix_min, ['|'] = tl_ix_max, ['+'] = tl_ix_add,
        ['-'] = tl_ix_sub, ['*'] = tl_ix_mul, ['/'] = tl_ix_div, ['%'] = tl_ix_mod};
    if (level == TL_COUNT(operators))
        return read_operand(r);
    tl_node *left = read_level(r, level + 1);
    for (;;) {
        r->next += strspn(r->next, " ");
        if (!*r->next || !strchr(operators[level], *r->next))
            return left;
        int symbol = (unsigned char)*r->next++;
        left = builders[symbol](r->ir, left, read_level(r, level + 1));
    }
}

/* `ranges` is such as "i<4, j<n". The symbols are m, n and p. */
static tl_node *read_index(tl_ir *ir, const char *ranges, const char *text)
{
    reader r = {ir, ranges, {NULL}};
    for (int i = 0; i < 3; i++)
        r.variables["mnp"[i] - 'a'] = make_symbol(ir, (char[]){"mnp"[i], 0}, i);
    while (*(r.next += strspn(r.next, ", "))) {
        char name[] = {*r.next, 0};
        r.next += 2;
        r.variables[name[0] - 'a'] = tl_ir_range(ir, name, read_level(&r, 1));
    }
    r.next = text;
    return read_level(&r, 0);
}

IR_TEST(views_and_schedules_leave_no_residue)
{
    static const struct {
        const char *ranges, *written, *simplified;
    } cases[] = {
        /* Polynomials */
        {"i<9, j<9", "(i + j) * 3 - j * 2 - (j + i)", "2*i"},
        {"", "(n + 1) * (n - 1) - n * n", "-1"},
        /* Split, then fuse */
        {"t<5, i<4", "(4*t + i) / 4", "t"},
        {"t<5, i<4", "(4*t + i) % 4", "i"},
        {"t<5, i<4", "(4*t + i) / 8", "t / 2"},
        {"t<5, i<4", "(4*t + i) % 8", "4*(t % 2) + i"},
        {"t<5, i<8", "(8*t + i) / 4", "2*t + i / 4"},
        {"t<5, i<8", "(8*t + i) % 4", "i % 4"},
        {"t<5, i<4", "(19 - 4*t - i) / 4", "4 - t"},
        /* Reshape and back */
        {"i<24", "i / 4 * 4 + i % 4", "i"},
        {"i<24", "i / 12 * 12 + i / 4 % 3 * 4 + i % 4", "i"},
        {"i<120", "((i / 60 * 3 + i / 20 % 3) * 4 + i / 5 % 4) * 5 + i % 5", "i"},
        {"i<48", "i / 4 % 3 * 4 + i % 4", "i % 12"},
        {"i<6, j<4", "(4*i + j) / 3 * 3 + (4*i + j) % 3", "4*i + j"},
        {"i<100", "i / 4 / 5", "i / 20"},
        {"i<100", "i % 12 % 4", "i % 4"},
        {"i<100", "i % 4 % 12", "i % 4"},
        {"i<100", "6*i / 4 - 3*i / 2", "0"},
        /* The same with symbols */
        {"i<m, j<n", "(i*n + j) / n", "i"},
        {"i<m, j<n", "(i*n + j) % n", "j"},
        {"i<m, j<n, k<p", "((i*n + j)*p + k) / (n*p)", "i"},
        {"i<m, j<n, k<p", "((i*n + j)*p + k) / p % n", "j"},
        {"i<m, j<n, k<8", "((i*n + j)*8 + k) / (8*n)", "i"},
        {"i<m*n", "i / n * n + i % n", "i"},
        {"i<m*n", "i / n < m", "true"},
        {"i<m*n*p", "(i / (n*p) * n + i / p % n) * p + i % p", "i"},
        {"i<m*n*8", "(i / (8*n) * n + i / 8 % n) * 8 + i % 8", "i"},
        {"", "12*n / 4", "3*n"},
        /* Tails */
        {"t<2, i<4", "4*t + i < 10", "true"},
        {"t<3, i<4", "4*t + i < 8", "t < 2"},
        {"t<3, i<(4 & 10 - 4*t)", "4*t + i < 10", "true"},
        {"t<n/4, i<4", "4*t + i < n", "true"},
        {"t<(n+3)/4", "4*t < n", "true"},
        {"t<(n+3)/4, i<(4 & n - 4*t)", "4*t + i < n", "true"},
        {"i<n%4", "n/4*4 + i < n", "true"},
        {"t<2", "4 & 10 - 4*t", "4"},
        {"i<n", "i & n - 1", "i"},
        {"i<n", "i | 0", "i"},
        /* Windows and triangles */
        {"i<(n-3)/2+1, k<3", "2*i + k < n", "true"},
        {"i<n, j<i+1", "j < n", "true"},
        {"i<n", "n - 1 - i < 0", "false"},
    };
    int missed = 0;
    for (int i = 0; i < TL_COUNT(cases); i++) {
        const char *found = tl_show(ir, read_index(ir, cases[i].ranges, cases[i].written));
        if (strcmp(found, cases[i].simplified) != 0) {
            print_error("for %s: %s gives %s, not %s\n", cases[i].ranges, cases[i].written, found,
                        cases[i].simplified);
            missed++;
        }
    }
    assert_int_equal(missed, 0);
}

IR_TEST(bounds_hold_past_32_and_64_bits)
{
    assert_true(tl_ix_fits_32(read_index(ir, "i<32768, j<65536", "65536*i + j")));
    assert_false(tl_ix_fits_32(read_index(ir, "i<32768, j<65536", "65536*i + j + 1")));
    assert_false(tl_ix_fits_32(read_index(ir, "i<n", "i")));

    tl_node *cube = read_index(ir, "", "m*n*p"), *below = read_index(ir, "", "5 - m*n*p");
    assert_true(cube->lo == 0 && cube->hi == INT64_MAX);
    assert_true(below->lo == INT64_MIN && below->hi == 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_indices_keep_their_values),
        cmocka_unit_test(views_and_schedules_leave_no_residue),
        cmocka_unit_test(bounds_hold_past_32_and_64_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
