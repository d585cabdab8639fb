/* Shapes, leaves, and the choice of recipes. */
#include "frontend/dsl/context.h"
#include "support/integer.h"
#include "tests/common/ir_test.h"
#include "tests/random_graph/recipe.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Data ---- */

static tl_bits random_element(dice *d, filling how, tl_dtype dtype)
{
    if (dtype == TL_BOOL)
        return one_in(d, 2);
    if (!how.reach)
        return roll_bits(d);
    if (!tl_is_float(dtype))
        return (tl_bits)(int64_t)roll(d, -how.reach, how.reach);
    double steps = how.grid > 0 ? roll(d, -how.reach, how.reach) * how.grid
                                : ldexp((double)(int64_t)roll_bits(d), -63) * how.reach;
    return tl_scalar_from_double(dtype, one_in(d, 2) ? steps : -steps);
}

void fill(dice *d, filling how, tl_dtype dtype, void *data, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        tl_scalar_store(dtype, data, i, random_element(d, how, dtype));
    /* So few that they do not swamp every sum. */
    for (int left = how.specials && count ? roll(d, 1, 3) : 0; left > 0; left--) {
        tl_bits specials[] = {tl_scalar_lowest(dtype), tl_scalar_highest(dtype),
                              tl_scalar_from_double(dtype, NAN)};
        int64_t at = one_in(d, 4) ? count - 1 : roll(d, 0, count - 1);
        tl_scalar_store(dtype, data, at, ONE_OF(d, specials));
    }
}

/* ---- Shapes ---- */

shape shape_of(generator *g, value x)
{
    tl_shape dims = tl_shape_of(g->cx, x.tensor);
    shape s = {.count = dims.count};
    for (int axis = 0; axis < dims.count; axis++)
        s.at[axis] = dims.at[axis];
    return s;
}

static int64_t extreme_size(generator *g, tl_extent extent, int64_t (*pick)(int64_t, int64_t))
{
    if (extent >= 0 || tl_context_status(g->cx) != TL_OK)
        return tl_max64(extent, 0);
    int64_t found = 0;
    for (int run = 0; run < RUNS; run++) {
        bindings given = {tl_context_graph(g->cx).symbols, (tl_bits *)g->graph->symbols[run]};
        int64_t size = (int64_t)evaluate_scalar(&g->cx->ir, tl_extent_value(g->cx, extent), given);
        found = run ? pick(found, size) : size;
    }
    return found;
}

int64_t longest(generator *g, tl_extent extent)
{
    return extreme_size(g, extent, tl_max64);
}

int64_t shortest(generator *g, tl_extent extent)
{
    return extreme_size(g, extent, tl_min64);
}

int64_t elements_in(generator *g, shape s)
{
    int64_t count = 1;
    for (int axis = 0; axis < s.count; axis++)
        count *= tl_max64(longest(g, s.at[axis]), 1);
    return count;
}

/* At the edges of vectors, register tiles, cache blocks and split sums. */
static int64_t random_size(generator *g, int64_t most)
{
    static const int sizes[] = {
        1,   1,   2,   2,   3,   3,   4,    4,    5,    6,    7,    8,     8,     9,     12,  15,
        16,  17,  24,  31,  32,  33,  37,   48,   63,   64,   65,   67,    96,    127,   128, 129,
        200, 256, 257, 385, 513, 768, 1023, 1024, 2049, 4099, 8192, 16411, 70001, 262147};
    if (one_in(&g->dice, 60))
        return 0;
    int last = 0;
    while (last + 1 < TL_COUNT(sizes) && sizes[last + 1] <= most)
        last++;
    bool is_high = g->graph->is_large && !one_in(&g->dice, 4);
    return sizes[roll(&g->dice, is_high ? tl_max64(last - 5, 0) : 0, last)];
}

tl_extent random_extent(generator *g, int64_t most)
{
    tl_extent symbol = ONE_OF(&g->dice, g->symbols);
    if (symbol && one_in(&g->dice, 2) && longest(g, symbol) <= most)
        return symbol;
    return random_size(g, most);
}

shape narrowed(generator *g, shape s)
{
    if (one_in(&g->dice, 2))
        return s;
    shape part = {.count = roll(&g->dice, 0, s.count)};
    for (int axis = 0; axis < part.count; axis++)
        part.at[axis] = one_in(&g->dice, 3) ? 1 : s.at[s.count - part.count + axis];
    return part;
}

static shape random_shape(generator *g, int rank, int64_t room)
{
    shape s = {.count = rank};
    int first = roll(&g->dice, 0, MAX_AXES);
    for (int i = 0; i < rank; i++) {
        if (i == 0 && g->long_size) {
            first = one_in(&g->dice, 3) ? 0 : rank - 1;
            s.at[first] = g->symbols[0] ? g->symbols[0] : g->long_size;
            room /= g->long_size;
            continue;
        }
        double fair_share = pow((double)room, 1.0 / (rank - i));
        int64_t most = one_in(&g->dice, 6) ? room : tl_min64(room, (int64_t)(2 * fair_share));
        tl_extent extent = s.at[(first + i) % rank] = random_extent(g, most);
        room /= tl_max64(longest(g, extent), 1);
    }
    return s;
}

/* ---- Operands ---- */

tl_dtype random_dtype(generator *g)
{
    return one_in(&g->dice, 2) ? TL_F32 : (tl_dtype)roll(&g->dice, TL_BOOL, TL_F64);
}

static model model_of(tl_dtype dtype, filling how)
{
    if (!tl_is_float(dtype))
        return (model){0};
    if (!how.reach)
        return (model){.limit = INFINITY, .has_infinity = true};
    double limit = how.grid > 0 ? how.reach * how.grid : how.reach;
    return (model){.limit = limit, .grid = how.grid, .has_infinity = how.specials};
}

value new_constant(generator *g, tl_dtype dtype, shape s, filling how)
{
    int64_t count = 1;
    for (int axis = 0; axis < s.count; axis++)
        count *= s.at[axis];
    void *data = malloc((size_t)count * tl_dtype_size(dtype) + 1);
    fill(&g->dice, how, dtype, data, count);
    tl_tensor *constant = tl_constant(g->cx, NULL, dtype, INTS(s), data);
    free(data);
    return (value){constant, model_of(dtype, how)};
}

value new_input(generator *g, tl_dtype dtype, shape s, filling how)
{
    if (g->graph->input_count == MAX_INPUTS)
        return (value){.tensor = tl_reject(g->cx, TL_ERR_MEMORY, "too many inputs")};
    char name[16];
    snprintf(name, sizeof name, "x%d", g->graph->input_count);
    g->graph->inputs[g->graph->input_count++] = how;
    return (value){tl_input(g->cx, name, dtype, INTS(s)), model_of(dtype, how)};
}

value new_leaf(generator *g, tl_dtype dtype, shape s, filling how)
{
    bool is_constant = g->value_count > 0 && one_in(&g->dice, 2);
    for (int axis = 0; axis < s.count; axis++)
        is_constant &= s.at[axis] >= 0;
    return (is_constant ? new_constant : new_input)(g, dtype, s, how);
}

value random_leaf(generator *g, tl_dtype dtype, shape s)
{
    static const filling fillings[] = {{.reach = 2, .grid = 1},
                                       {.reach = 4, .grid = 1},
                                       {.reach = 3, .grid = 1},
                                       {.reach = 8, .grid = 0.5},
                                       {.reach = 7, .grid = 0.25},
                                       {.reach = 2, .grid = 0.5},
                                       {.reach = 2},
                                       {.reach = 0}};
    filling how = ONE_OF(&g->dice, fillings);
    how.specials = one_in(&g->dice, 6);
    return new_leaf(g, dtype, s, how);
}

static bool broadcasts_to(shape part, shape whole)
{
    bool fits = part.count <= whole.count;
    for (int back = 1; fits && back <= part.count; back++)
        fits = part.at[part.count - back] == 1 ||
               part.at[part.count - back] == whole.at[whole.count - back];
    return fits;
}

value partner(generator *g, value x)
{
    for (int tries = roll(&g->dice, 0, 3); tries > 0; tries--) {
        value earlier = g->values[roll(&g->dice, 0, g->value_count - 1)];
        bool is_usable = is_float(x) || is_exact(earlier.model);
        if (is_usable && broadcasts_to(shape_of(g, earlier), shape_of(g, x)))
            return converted(g, earlier, dtype_of(x));
    }
    return random_leaf(g, dtype_of(x), narrowed(g, shape_of(g, x)));
}

/* ---- Graphs ---- */

/* One seed in so many has a theme. A prime, so that other choices by seed meet every theme. */
enum { THEME_PERIOD = 5 };

static recipe *random_recipe(generator *g)
{
    static const struct {
        recipe *make;
        int weight;
    } recipes[] = {{continuous_unary, 5},
                   {stepwise_unary, 2},
                   {smooth_unary, 5},
                   {arithmetic, 10},
                   {smooth_binary, 2},
                   {quotient, 2},
                   {extreme, 2},
                   {selection, 3},
                   {comparison, 2},
                   {logic, 3},
                   {conversion, 4},
                   {reshape, 6},
                   {permutation, 5},
                   {broadcast, 2},
                   {slice, 4},
                   {concat, 3},
                   {pad, 3},
                   {gather, 3},
                   {index_expression, 5},
                   {reduction, 8},
                   {argmax, 3},
                   {softmax, 3},
                   {norm, 3},
                   {matmul, 6},
                   {einsum, 4},
                   {attention, 1},
                   {convolution, 5},
                   {pool, 4},
                   {nested_folds, 6},
                   {scan, 2},
                   {top_k, 1},
                   {scatter, 2}};
    if (g->theme && one_in(&g->dice, 2))
        return g->theme == chain || g->theme == projections ? g->theme
               : one_in(&g->dice, 2)                        ? layer
                                                            : written_convolution;
    for (;;) {
        int which = roll(&g->dice, 0, TL_COUNT(recipes) - 1);
        if (roll(&g->dice, 1, 10) <= recipes[which].weight)
            return recipes[which].make;
    }
}

bool is_worth_keeping(generator *g, value x)
{
    return x.tensor && tl_rank(x.tensor) <= MAX_AXES &&
           elements_in(g, shape_of(g, x)) <= g->max_elements &&
           (is_exact(x.model) || slack(x.model) < x.model.limit / 16);
}

static void declare_symbols(generator *g)
{
    g->graph->run_count = RUNS;
    for (int i = 0; i < SYMBOLS; i++) {
        g->symbols[i] = tl_symbol(g->cx, i ? "n" : "m");
        for (int run = 0; run < RUNS; run++)
            g->graph->symbols[run][i] = random_size(g, (g->graph->is_large ? 513 : 67) >> 2 * i);
    }
    if (g->long_size)
        g->graph->symbols[0][0] = g->long_size;
}

static value first_for_projections(generator *g)
{
    static const tl_dtype dtypes[] = {TL_F16, TL_BF16, TL_BF16, TL_F32};
    shape s = {.count = 0};
    if (one_in(&g->dice, 3))
        s.at[s.count++] = random_extent(g, 3);
    s.at[s.count++] = one_in(&g->dice, 3) ? random_extent(g, 129) : roll(&g->dice, 33, 140);
    s.at[s.count++] = 8 * (int64_t)roll(&g->dice, 1, 24);
    return new_input(
        g, ONE_OF(&g->dice, dtypes), s,
        (filling){.reach = 4, .grid = 0.5, .specials = one_in(&g->dice, 4) && g->graph->strict});
}

/* The first input of a graph that has a theme. */
static recipe *start_theme(generator *g)
{
    g->value_count = 1;
    if (g->theme == projections) {
        g->values[0] = first_for_projections(g);
        return g->theme;
    }
    shape s = {.count = g->theme == chain ? roll(&g->dice, 2, 4) : 4};
    for (int axis = 0; axis < s.count; axis++)
        s.at[axis] = random_extent(g, 3);
    if (g->theme == chain) {
        s.at[s.count - 2] = one_in(&g->dice, 3) ? random_extent(g, 129) : roll(&g->dice, 12, 110);
        s.at[s.count - 1] = random_extent(g, 33);
    } else {
        s.at[1] = one_in(&g->dice, 4) ? roll(&g->dice, 1, 15) : roll(&g->dice, 16, 33);
        s.at[2] = one_in(&g->dice, 8) ? random_extent(g, 17) : roll(&g->dice, 6, 18);
        s.at[3] = roll(&g->dice, 6, 18);
    }
    g->values[0] =
        random_leaf(g, g->graph->strict || g->theme == chain ? random_dtype(g) : TL_F32, s);
    return g->theme;
}

/* The first input, and a recipe that suits it or NULL. */
static recipe *start(generator *g)
{
    static const struct {
        int rank;
        recipe *first;
    } openings[] = {{2, matmul},      {2, matmul}, {3, matmul},    {3, einsum},    {4, convolution},
                    {4, convolution}, {4, pool},   {1, reduction}, {2, reduction}, {2, argmax},
                    {2, softmax},     {3, norm},   {3, attention}, {1, NULL},      {2, NULL},
                    {2, NULL},        {3, NULL}};
    int which = roll(&g->dice, 0, TL_COUNT(openings) + 4);
    bool is_listed = which < TL_COUNT(openings);
    int rank = is_listed ? openings[which].rank : roll(&g->dice, 0, MAX_AXES);
    shape s = random_shape(g, rank, g->max_elements / 2);
    g->values[0] = random_leaf(g, random_dtype(g), s);
    g->value_count = 1;
    return is_listed ? openings[which].first : NULL;
}

static void add_output(generator *g, value x)
{
    char name[16];
    snprintf(name, sizeof name, "y%d", g->graph->output_count);
    g->graph->outputs[g->graph->output_count++] = x.model;
    tl_output(g->cx, name, x.tensor);
}

random_graph generate_graph(uint64_t seed, int max_steps, int64_t scale)
{
    static const int long_sizes[] = {1025, 1541, 4099, 8200, 16411, 32768, 70001, 70001};
    random_graph graph = {
        .cx = tl_context_create(), .seed = seed, .has_controls = seed % 13 == 3, .run_count = 1};
    generator g = {.graph = &graph, .cx = graph.cx, .dice = {seed}};
    static recipe *const themes[] = {chain, projections, layer,
                                     chain, projections, written_convolution};
    g.theme = seed % THEME_PERIOD == 0 ? themes[seed / THEME_PERIOD % TL_COUNT(themes)] : NULL;
    graph.strict = !g.theme || one_in(&g.dice, 3);
    graph.is_large = g.theme || one_in(&g.dice, 4);
    g.max_work = graph.is_large ? scale : 200000;
    g.max_elements = graph.is_large ? scale / 32 : 6000;
    if (graph.is_large && !g.theme && one_in(&g.dice, 2))
        g.long_size = tl_min64(ONE_OF(&g.dice, long_sizes), g.max_elements / 2);
    if (one_in(&g.dice, 4))
        declare_symbols(&g);

    int steps = (int)tl_min64(roll(&g.dice, 1, graph.is_large ? 4 : MAX_STEPS), max_steps);
    bool is_output[MAX_STEPS + 1] = {false};
    for (recipe *next = (g.theme ? start_theme : start)(&g); graph.steps < steps; next = NULL) {
        int from = one_in(&g.dice, 6) ? roll(&g.dice, 0, graph.steps) : graph.steps;
        value result = (next ? next : random_recipe(&g))(&g, g.values[from]);
        if (tl_context_status(g.cx) != TL_OK)
            break;
        if (!is_worth_keeping(&g, result))
            continue;
        is_output[from] = one_in(&g.dice, 6);
        is_output[++graph.steps] = true;
        g.values[g.value_count++] = graph.has_controls ? through_control(&g, result) : result;
    }
    for (int i = 0; i < g.value_count; i++)
        if (is_output[i] || seed % 11 == 1) /* which gives kernels several results */
            add_output(&g, g.values[i]);
    if (seed % 16 == 0)
        add_output(&g, g.values[graph.steps]);
    return graph;
}
