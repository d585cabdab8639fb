/* What the commands share: options, and a model on its way from file to checked result. */
#ifndef TL_CLI_CLI_H
#define TL_CLI_CLI_H

#include "cli/outline.h"
#include "tool/argument.h"
#include "tool/compare.h"
#include "tool/compile.h"
#include "tool/message.h"

/* ---- Options ---- */

typedef struct cli_strings {
    const char **at;
    int count;
} cli_strings;

/* An option of one command. Set one of the three destinations, or two as `given` says. */
typedef struct cli_flag {
    const char *name;    /* without the dashes */
    const char **value;  /* takes a value */
    cli_strings *values; /* takes a value, any number of times; free `at` afterwards */
    bool *given;         /* takes none, or with `value` a number that may be left out */
} cli_flag;

typedef struct cli_dim {
    char *name;
    int64_t size;
} cli_dim;

extern const char *const cli_devices[]; /* as --device names them, and then NULL */

typedef struct cli_options {
    tool_options build; /* --device, --threads, --schedule, --tune and their kin */
    bool device_given;
    cli_dim *dims;
    int dim_count;
    cli_strings operands;
    cli_strings fetched; /* the names of tensors that become outputs, after the model's own */
} cli_options;

/* Reads a command's arguments, where argv[0] is its name. `flags` may be NULL, or ends with a row
 * of zeros. Exits on wrong usage, on an unreadable schedule, after --version, and after --help,
 * which prints `help` and then the common options. */
cli_options cli_parse(int argc, char **argv, const char *help, const cli_flag *flags);
void cli_options_free(cli_options *options);

/* ---- Jobs ---- */

/* The steps are open; read_data_set or random_inputs; compile; run; compare; close. Any step but
 * the first may be repeated. */
typedef struct cli_job {
    char *name;   /* the case's folder name, or the model's file name without its ending */
    char *folder; /* NULL for a model that is not given as a case */
    const cli_options *options;
    tl_device device;
    tl_onnx_model *model; /* NULL unless it is ONNX's */
    cli_outline *outline; /* in its place, for a formula or a saved program */
    char *formula;        /* the text, or NULL */
    bool is_saved;        /* then the program is the outline's */
    int input_count, output_count;
    tl_array *inputs, *outputs, *expected; /* on the host; data is NULL until a step provides it */
    tl_program *program;
    tl_run_options run;    /* with the sizes of the program's symbols */
    bool fixes_sizes;      /* named dimensions take the inputs' sizes, and leave no symbols */
    bool *lacks_rank;      /* for each input: the model leaves that to the files */
    bool is_program_stale; /* the inputs were declared anew since it was compiled */
    int compile_count;
    /* On the device and 64-byte aligned, ready for tl_run_with after cli_job_run. */
    const void **device_inputs;
    void **device_outputs;
} cli_job;

/* Loads a case folder or a model file, and fixes the dimensions that the options name. The options
 * are borrowed. Close the job even after a failure. */
bool cli_job_open(cli_job *job, const char *path, const cli_options *options);
void cli_job_close(cli_job *job);

/* As tl_onnx_input and tl_onnx_output, for any kind of model. */
tl_status cli_job_input(const cli_job *job, int k, tl_onnx_port *port);
tl_status cli_job_output(const cli_job *job, int k, tl_onnx_port *port);

/* Reads the inputs and expected outputs in a case's test_data_set_N. */
bool cli_job_read_data_set(cli_job *job, int set);
/* For a model without data: repeatable random inputs, and the interpreter's outputs to expect.
 * They are two steps because the second can take hours. */
bool cli_job_random_inputs(cli_job *job);
bool cli_job_interpret(cli_job *job);
/* Makes its integer inputs 0, which is an index of any axis that has one. */
void cli_job_zero_integers(cli_job *job);

/* Gives the job a program that suits its inputs: the one that it has, if that has symbols. */
bool cli_job_compile(cli_job *job);
/* Places the buffers on the device if need be, runs once, and reads the outputs back. */
bool cli_job_run(cli_job *job);
/* Parts of that, for timing: copying the inputs to the device, and a run whose outputs stay there.
 */
bool cli_job_place_inputs(cli_job *job);
bool cli_job_execute(cli_job *job);

/* As tool_compare, over all of a job's outputs. */
bool cli_job_compare(const cli_job *job, tool_tolerance tolerance, double *error);

#endif
