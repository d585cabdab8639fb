/* Where the elements of a strided input or output lie. All is counted in elements, from the one at
 * the lowest address. */
#ifndef TL_IR_CORE_STRIDES_H
#define TL_IR_CORE_STRIDES_H

#include "ir/core/node.h"

typedef struct tl_strided_port {
    bool is_output;
    int which;
    tl_list dims;
    tl_list strides; /* only a CONST can be negative */
} tl_strided_port;

tl_node *tl_strided_offset(tl_ir *ir, const tl_strided_port *port, tl_list position);

/* From the lowest element to the highest, both included; 0 if there are none. */
tl_node *tl_strided_span(tl_ir *ir, const tl_strided_port *port);

#endif
