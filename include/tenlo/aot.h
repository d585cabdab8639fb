/* Compiling ahead of time, to a library that needs neither tenlo nor LLVM. See docs/aot.md. */
#ifndef TENLO_AOT_H
#define TENLO_AOT_H

#include <tenlo/program.h>

/* Zero is the default of every field. Start from TL_AOT_OPTIONS. */
typedef struct tl_aot_options {
    size_t size;
    bool external_weights; /* in the file NAME.weights, and not in the library */
    /* A library cannot check a GPU's tensor cores. So it uses them only if it is made for the
     * present GPU, which is checked then, or if this is set. */
    bool unchecked_tensor_cores;
} tl_aot_options;

#define TL_AOT_OPTIONS(...) TL_SIZED(tl_aot_options, __VA_ARGS__)

/* Writes NAME.h and libNAME.a into a folder, which it creates. The name is a C identifier, and
 * starts those of the library's functions. options->arch may name a CPU or a GPU that this machine
 * lacks. Both kinds of options may be NULL. A failure leaves the context as it was. */
TL_API tl_status tl_aot(tl_context *cx, const tl_options *options, const char *name,
                        const char *folder, const tl_aot_options *aot);

#endif
