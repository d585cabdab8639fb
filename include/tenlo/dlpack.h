/* Running a program on DLPack tensors, in place. tenlo.h leaves this header out, since it needs
 * DLPack's, 0.6 or later. A library built without that lacks these calls. */
#ifndef TENLO_DLPACK_H
#define TENLO_DLPACK_H

#include <tenlo/program.h>

#include <dlpack/dlpack.h>

/* Runs as tl_run_with does, on one tensor per input and per output, which stay the host's.
 *
 * The symbols are worked out from the tensors' shapes and strides. options->symbols is read only
 * for those that no tensor shows, where a negative size means none. options may be NULL. Each
 * tensor's device, type, shape and strides must be those of its port: see tl_set_input_strides.
 * Nothing is ever copied to make them so. */
TL_API tl_status tl_run_dlpack(const tl_program *program, const DLTensor *inputs,
                               const DLTensor *outputs, const tl_run_options *options);

/* Works out the symbols from the inputs alone, so that tl_program_output can say what to allocate.
 * An entry that they do not show is read in the same way, so start from -1. Checks the inputs as a
 * run does. */
TL_API tl_status tl_dlpack_symbols(const tl_program *program, const DLTensor *inputs,
                                   int64_t *symbols);

/* DLPack's name for an element type. Its `lanes` is 0 for a value that is no tl_dtype. */
TL_API DLDataType tl_dlpack_type(tl_dtype dtype);

#endif
