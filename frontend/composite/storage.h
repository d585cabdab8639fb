/* Elements of fewer bits than any type has. */
#ifndef TL_FRONTEND_COMPOSITE_STORAGE_H
#define TL_FRONTEND_COMPOSITE_STORAGE_H

#include <tenlo/tenlo.h>

/* What a float format has beyond its numbers. */
typedef enum tl_specials {
    TL_INFINITY_AND_NAN, /* in the highest exponent, as in IEEE 754 */
    TL_NAN_AT_THE_TOP,   /* where all bits but the sign are set */
    TL_NAN_FOR_MINUS_ZERO
} tl_specials;

typedef struct tl_storage_info {
    const char *name;
    int bits;
    tl_dtype unpacked;
    /* Of a float: */
    int fraction_bits, bias;
    tl_specials specials;
} tl_storage_info;

const tl_storage_info *tl_storage_info_of(tl_storage format);

/* The low bits of an integer as a number of an integer format, in its unpacked type. */
tl_tensor *tl_wrap_to(tl_context *cx, tl_tensor *x, tl_storage format);

#endif
