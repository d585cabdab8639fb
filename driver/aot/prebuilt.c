#include "driver/aot/prebuilt.h"

/* A variant that was not built has empty files. */
#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl tl_" #name ", tl_" #name "_end\n"                                              \
            ".hidden tl_" #name ", tl_" #name "_end\n"                                             \
            "tl_" #name ": .incbin \"" TENLO_PREBUILT "/" #name ".o\"\n"                           \
            "tl_" #name "_end: .popsection");                                                      \
    extern const char tl_##name[], tl_##name##_end[]

#define EMBEDDED(name) ((tl_bytes){tl_##name, (uintptr_t)tl_##name##_end - (uintptr_t)tl_##name})

EMBED(native_runtime);
EMBED(native_entries);
EMBED(cuda_runtime);
EMBED(cuda_entries);
EMBED(aarch64_runtime);
EMBED(aarch64_entries);

tl_prebuilt tl_prebuilt_for(tl_arena *arena, const tl_target *target)
{
    tl_prebuilt found = {0};
    if (target->is_gpu)
        found = (tl_prebuilt){EMBEDDED(cuda_runtime), EMBEDDED(cuda_entries)};
    else if (target->family == tl_target_host().family)
        found = (tl_prebuilt){EMBEDDED(native_runtime), EMBEDDED(native_entries)};
    else if (target->family == TL_FAMILY_AARCH64)
        found = (tl_prebuilt){EMBEDDED(aarch64_runtime), EMBEDDED(aarch64_entries)};
    if (!found.runtime.count)
        tl_raise(arena, TL_ERR_UNSUPPORTED,
                 "this build of tenlo has no runtime for %s: a cross compiler must be present when "
                 "tenlo is built (Debian: gcc-aarch64-linux-gnu and libc6-dev-arm64-cross)",
                 target->arch);
    return found;
}
