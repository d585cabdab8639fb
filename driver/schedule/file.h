/* The stored form of a program's schedules, which docs/schedules.md defines. */
#ifndef TL_DRIVER_SCHEDULE_FILE_H
#define TL_DRIVER_SCHEDULE_FILE_H

#include "driver/state.h"
#include "lowering/schedule/text.h"

/* What a file says about one kernel. */
typedef struct tl_section {
    int line; /* of its heading; 0 if the file leaves the kernel out */
    tl_lines steps;
} tl_section;

/* One section for each of a pipeline's fused kernels. The text may be NULL. Raises if it is
 * malformed. Leaves out those for tensor cores that the pipeline has been demoted from, and those
 * for kernels that it lacks, of which it warns. */
const tl_section *tl_read_sections(tl_pipeline *p, const char *text);

/* Raises TL_ERR_ARGUMENT if the target cannot run a scheduled kernel. */
typedef void tl_fit_check(const tl_pipeline *p, tl_kernel *kernel);

/* Applies steps to a kernel's schedule, and checks that the target can run the result. A refusal
 * names the line. */
void tl_replay(const tl_pipeline *p, const tl_kernel *kernel, tl_schedule *s, tl_lines steps,
               tl_fit_check *check);

void tl_print_file_heading(tl_text *out);
void tl_print_section(tl_text *out, const tl_kernel *kernel, const tl_schedule *s);

#endif
