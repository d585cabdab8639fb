/* A convolution, as the layout pass finds one: a sum of products of a weight and a window. */
#ifndef TL_LOWERING_GRAPH_CONVOLUTION_H
#define TL_LOWERING_GRAPH_CONVOLUTION_H

#include "ir/core/node.h"
#include "ir/target/target.h"

typedef struct tl_convolution {
    tl_node *compute;
    tl_list ranges, folded;
    tl_node *weight;
    bool has_constant_weight, has_groups;
    tl_node *image;                          /* the READ in the other factor */
    tl_node *fill;                           /* what stands around the image, if not zeros */
    tl_node *output_channel, *input_channel; /* ranges; the second is NULL if there is just one */
    int channel_axis;                        /* of the image; -1 likewise */
} tl_convolution;

/* Whether some index of a READ is a sum, as that of a sliding window is. */
bool tl_has_window(const tl_node *read);

/* The side of the output tiles with which Winograd's algorithm would be fastest; 0 if it does not
 * apply, or would not win. */
int tl_winograd_tile(tl_ir *ir, const tl_convolution *conv, const tl_target *target);

/* The convolution's element by that algorithm. `image` reads a tensor with the channels last. */
tl_node *tl_winograd(tl_ir *ir, const tl_convolution *conv, tl_node *image, int tile);

#endif
