/* What a fragment of C in the manual may use without declaring it. */
#include <stdio.h>
#include <stdlib.h>
#include <tenlo/tenlo.h>

extern tl_context *cx;
extern tl_tensor *x, *w, *my_columns, *my_rows;
extern tl_extent n;
extern tl_onnx_model *model;
extern tl_program *program;
extern const void *const *inputs;
extern void *const *outputs;
extern void *memory;
extern int64_t batch, symbols[1];
extern float features[1], pixels[1], scores[1];
