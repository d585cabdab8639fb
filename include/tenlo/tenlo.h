/* tenlo, a tensor-expression compiler. Describe a computation, compile it, run it:
 *
 *     tl_context *cx = tl_context_create();
 *     tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(32, 784));
 *     tl_tensor *w = tl_constant(cx, "w", TL_F32, TL_SHAPE(784, 128), weights);
 *     tl_output(cx, "y", tl_relu(cx, tl_matmul(cx, x, w)));
 *
 *     tl_program *program;
 *     if (tl_compile(cx, NULL, &program) != TL_OK)
 *         fprintf(stderr, "%s\n", tl_last_error());
 *     tl_context_free(cx);
 *
 *     tl_run(program, (const void *[]){pixels}, (void *[]){scores});
 *     tl_program_free(program);
 *
 * docs/api.md lists every call with its ownership and threading, and says what will not change. */
#ifndef TENLO_TENLO_H
#define TENLO_TENLO_H

#include <tenlo/aot.h>
#include <tenlo/base.h>
#include <tenlo/collective.h>
#include <tenlo/control.h>
#include <tenlo/debug.h>
#include <tenlo/expr.h>
#include <tenlo/grad.h>
#include <tenlo/graph.h>
#include <tenlo/host.h>
#include <tenlo/notation.h>
#include <tenlo/onnx.h>
#include <tenlo/ops.h>
#include <tenlo/program.h>
#include <tenlo/schedule.h>

#endif
