/* The public headers and their macros, as C++ without a warning. */
#include <tenlo/tenlo.h>
#if TENLO_WITH_DLPACK
#include <tenlo/dlpack.h>
#endif

#include <cstdio>
#include <vector>

static bool holds(tl_ints ints, std::vector<int64_t> wanted)
{
    return std::vector<int64_t>(ints.at, ints.at + ints.count) == wanted;
}

/* Each level's list is made before the deeper ones, from the same use of the macro. */
static bool survives_recursion(int depth)
{
    struct level {
        tl_ints ints;
        bool deeper_ones_hold;
        bool is(int wanted) const
        {
            return deeper_ones_hold && holds(ints, {wanted});
        }
    };
    return level{TL_INTS(depth), depth == 0 || survives_recursion(depth - 1)}.is(depth);
}

/* As in C. A temporary's memory would have gone to the next one. */
static bool literals_outlast_their_statements(int n)
{
    tl_shape first = TL_SHAPE(2, n);
    tl_window window = {};
    window.stride = TL_INTS(4, n + 1);
    const tl_options *options = TL_OPTIONS(.threads = n);
    tl_shape chosen = n > 0 ? TL_SHAPE(6, 7) : TL_SHAPE(8, 9);
    const tl_options *others = TL_OPTIONS(.threads = 2 * n);
    return holds(first, {2, n}) && holds(window.stride, {4, n + 1}) && holds(chosen, {6, 7}) &&
           options->threads == n && others->threads == 2 * n;
}

static bool attention_takes_its_options()
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(2, 3, 4));
    bool built = tl_attention(cx, x, x, x, TL_ATTENTION_OPTIONS()) &&
                 tl_attention(cx, x, x, x, TL_ATTENTION_OPTIONS(.causal = true, .scale = 0.5));
    tl_context_free(cx);
    return built;
}

int main()
{
    if (!literals_outlast_their_statements(3) || !literals_outlast_their_statements(5) ||
        !survives_recursion(3)) {
        std::puts("a literal did not last");
        return 1;
    }
    const std::vector<float> x = {1, -2, 3, 4, 5, -6};
    std::vector<float> y(2);
    const int64_t rows = 2;

    tl_context *cx = tl_context_create();
    auto shape = TL_SHAPE(tl_symbol(cx, "rows"), x.size() / rows);
    tl_tensor *input = tl_input(cx, "x", TL_F32, shape);
    tl_tensor *twice = tl_concat(cx, TL_LIST(input, input), 1);
    const float half = 0.5f;
    tl_tensor *scale = tl_constant(cx, "half", TL_F32, TL_NONE, &half);
    tl_output(cx, "y", tl_mul(cx, tl_sum(cx, twice, TL_INTS(-1), false), scale));

    tl_program *program = nullptr;
    const char *graph;
    tl_status status = tl_emit(cx, TL_OPTIONS(), TL_STAGE_GRAPH, &graph);
    if (status == TL_OK)
        status =
            tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE, .strict = true), &program);
    tl_context_free(cx);

    const void *inputs[] = {x.data()};
    void *outputs[] = {y.data()};
    if (status == TL_OK)
        status = tl_run_with(program, inputs, outputs, TL_RUN_OPTIONS(.symbols = &rows));
    tl_program_free(program);
    if (status != TL_OK)
        std::puts(tl_last_error());
    return status != TL_OK || y != std::vector<float>{2, 3} || !attention_takes_its_options();
}
