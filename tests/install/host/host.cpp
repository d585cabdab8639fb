// The headers from C++, which has no compound literals.
#include <cstdio>
#include <memory>

#include <tenlo/tenlo.h>

int main()
{
    std::unique_ptr<tl_context, void (*)(tl_context *)> owner(tl_context_create(), tl_context_free);
    tl_context *cx = owner.get();
    const int64_t shape[] = {2};
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_I32, tl_shape{shape, 1})));

    tl_options options{};
    options.size = sizeof options;
    if (tl_device_describe(TL_DEVICE_CPU, nullptr, 0) != TL_OK)
        options.device = TL_DEVICE_REFERENCE;
    int32_t x[] = {-1, 2}, y[] = {9, 9};
    const void *inputs[] = {x};
    void *outputs[] = {y};
    tl_program *program;
    if (tl_compile(cx, &options, &program) != TL_OK || tl_run(program, inputs, outputs) != TL_OK)
        std::fprintf(stderr, "%s\n", tl_last_error());
    tl_program_free(program);
    return y[0] == 1 && y[1] == -2 ? 0 : 1;
}
