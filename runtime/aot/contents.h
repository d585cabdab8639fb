/* What an ahead-of-time library holds besides code. The compiler writes it on one machine, and the
 * library reads it on another, so the fields have fixed widths. */
#ifndef TL_RUNTIME_AOT_CONTENTS_H
#define TL_RUNTIME_AOT_CONTENTS_H

#include <stdint.h>

/* Weights are this line and then each constant's data, so that no place in them is zero. */
#define TL_WEIGHTS_MAGIC "tenlo weights 1\n"

enum { TL_LONGEST_AOT_NAME = 127 };

/* The stored image follows it, and then the weights unless they are external. */
typedef struct tl_aot_contents {
    uint64_t image_bytes, weights_bytes;
    uint64_t weights_checksum; /* if external: over each constant's data in turn */
    uint32_t has_external_weights;
    uint32_t needs;   /* the set of tl_cpu_feature */
    uint64_t threads; /* the default, or zero for one per core */
    char name[TL_LONGEST_AOT_NAME + 1], arch[32];
} tl_aot_contents;

#endif
