/* What NVRTC makes of the CUDA C for a spread of programs. It needs no GPU. */
#include "driver/nvrtc.h"
#include "tests/common/hand_plan.h"
#include "tests/common/ptx.h"
#include "tests/common/sass.h"

#include <string.h>
#include <tenlo/tenlo.h>

/* What the PTX must show. */
enum {
    WIDE_LOADS = 1,
    WIDE_STORES = 2,
    SHUFFLES = 4,
    ASYNC_COPIES = 8,
    WIDE = WIDE_LOADS | WIDE_STORES
};

static int features_of(const char *ptx)
{
    return (ptx_wide_accesses(ptx, "ld.global") ? WIDE_LOADS : 0) |
           (ptx_wide_accesses(ptx, "st.global") ? WIDE_STORES : 0) |
           (strstr(ptx, "shfl.sync.bfly") ? SHUFFLES : 0) |
           (strstr(ptx, "cp.async") ? ASYNC_COPIES : 0);
}

typedef struct check {
    tl_arena arena;
    const char *source, *arch;
    int features;
} check;

static void compile_and_check(void *state)
{
    check *c = state;
    tl_nvrtc_result result = tl_nvrtc_compile(&c->arena, c->source, c->arch);
    expect_clean_log(result.log, c->source);
    int missing = c->features & ~features_of(result.ptx);
    if (missing)
        fail_msg("the PTX for %s lacks the features %#x:\n%s", c->arch, missing,
                 strstr(c->source, "__global__"));
}

/* Frees the context. */
static void expect_good_code(tl_context *cx, tl_tensor *result, int features)
{
    static const char *const arches[] = {"sm_80", "sm_90a"};
    tl_output(cx, "result", result);
    for (int i = 0; i < TL_COUNT(arches); i++) {
        check c = {.arch = arches[i], .features = features};
        expect_ok(tl_emit(cx, TL_OPTIONS(.device = TL_DEVICE_CUDA, .arch = c.arch), TL_STAGE_CUDA,
                          &c.source));
        expect_ok(tl_protect(&c.arena, compile_and_check, &c));
        tl_arena_free(&c.arena);
    }
    tl_context_free(cx);
}

#define EMIT_TEST(name)                                                                            \
    static void name##_body(void);                                                                 \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        if (!TENLO_WITH_CUDA) {                                                                    \
            print_message("this build has no CUDA toolkit\n");                                     \
            skip();                                                                                \
        }                                                                                          \
        name##_body();                                                                             \
    }                                                                                              \
    static void name##_body(void)

/* Checks a program of its own for an expression in `cx`. */
#define EXPECT(features, ...)                                                                      \
    do {                                                                                           \
        tl_context *cx = tl_context_create();                                                      \
        expect_good_code(cx, __VA_ARGS__, features);                                               \
    } while (0)

#define INPUT(name, dtype, ...) tl_input(cx, #name, dtype, TL_SHAPE(__VA_ARGS__))
#define F32(name, ...) INPUT(name, TL_F32, __VA_ARGS__)

EMIT_TEST(maps_move_16_bytes_at_a_time)
{
    EXPECT(WIDE, tl_gelu(cx, F32(x, 1000003)));
    EXPECT(WIDE, tl_relu(cx, tl_add(cx, F32(x, 1001, 768), F32(bias, 768))));
    EXPECT(WIDE, tl_sigmoid(cx, F32(x, 37, 67, 129)));
    EXPECT(WIDE, tl_tanh(cx, F32(x, tl_symbol(cx, "n"))));
}

EMIT_TEST(maps_of_every_type_do_too)
{
    for (tl_dtype dtype = TL_BOOL; dtype <= TL_F64; dtype++)
        EXPECT(WIDE, (dtype == TL_BOOL ? tl_xor : tl_mul)(cx, INPUT(a, dtype, 1000003),
                                                          INPUT(b, dtype, 1000003)));
}

EMIT_TEST(views_and_gathers_compile_cleanly)
{
    EXPECT(0, tl_transpose(cx, F32(x, 1000, 999), 0, 1));
    EXPECT(0, tl_concat(cx, TL_LIST(F32(a, 100, 37), F32(b, 100, 67)), 1));
    EXPECT(WIDE, tl_gather(cx, F32(table, 30000, 384), INPUT(ids, TL_I32, 8, 128), 0));
    EXPECT(0, tl_max_pool(cx, F32(x, 1, 64, 112, 112), TL_INTS(3, 3),
                          &(tl_window){.stride = TL_INTS(2, 2), .pad_before = TL_INTS(1, 1)}));
}

EMIT_TEST(reductions_shuffle)
{
    EXPECT(SHUFFLES, tl_sum(cx, F32(x, 1000003), TL_ALL_AXES, false));
    EXPECT(SHUFFLES, tl_sum(cx, INPUT(x, TL_F16, 512, 4096), TL_INTS(1), false));
    EXPECT(SHUFFLES, tl_max(cx, INPUT(x, TL_F64, 512, 1001), TL_INTS(1), false));
    EXPECT(SHUFFLES, tl_argmax(cx, F32(x, 512, 1001), 1, false));
    EXPECT(0, tl_mean(cx, F32(x, 4096, 1000), TL_INTS(0), false));
}

EMIT_TEST(softmax_and_norms_shuffle)
{
    EXPECT(SHUFFLES, tl_softmax(cx, F32(x, 1024, 1000), -1));
    EXPECT(SHUFFLES, tl_log_softmax(cx, F32(x, 8, 50257), -1));
    EXPECT(SHUFFLES, tl_layer_norm(cx, F32(x, 512, 768), -1, F32(gain, 768), F32(bias, 768), 1e-5));
    EXPECT(SHUFFLES,
           tl_rms_norm(cx, INPUT(x, TL_BF16, tl_symbol(cx, "rows"), 4096), -1, NULL, 1e-6));
}

EMIT_TEST(contractions_copy_asynchronously)
{
    EXPECT(ASYNC_COPIES, tl_matmul(cx, F32(a, 1024, 1024), F32(b, 1024, 1024)));
    EXPECT(ASYNC_COPIES, tl_relu(cx, tl_matmul(cx, F32(a, 1000, 1001), F32(b, 1001, 999))));
    EXPECT(ASYNC_COPIES,
           tl_matmul(cx, INPUT(a, TL_F16, 12, 128, 64), INPUT(b, TL_F16, 12, 64, 128)));
    EXPECT(ASYNC_COPIES, tl_conv(cx, F32(x, 1, 64, 56, 56), F32(w, 64, 64, 3, 3), F32(bias, 64), 1,
                                 &(tl_window){.pad_before = TL_INTS(1, 1)}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_move_16_bytes_at_a_time),
        cmocka_unit_test(maps_of_every_type_do_too),
        cmocka_unit_test(views_and_gathers_compile_cleanly),
        cmocka_unit_test(reductions_shuffle),
        cmocka_unit_test(softmax_and_norms_shuffle),
        cmocka_unit_test(contractions_copy_asynchronously),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
