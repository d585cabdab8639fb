/* The commands, and what only they need beyond cli.h. */
#ifndef TL_CLI_COMMANDS_H
#define TL_CLI_COMMANDS_H

#include "cli/cli.h"

/* argv[0] is the command's name. Each returns the exit status. */
int cli_run_command(int argc, char **argv);
int cli_check_command(int argc, char **argv);
int cli_bench_command(int argc, char **argv);
int cli_debug_command(int argc, char **argv);
int cli_emit_command(int argc, char **argv);
int cli_aot_command(int argc, char **argv);
int cli_save_command(int argc, char **argv);
int cli_info_command(int argc, char **argv);

void cli_print_help(const char *help);
/* The one operand. Any other number is wrong usage. */
const char *cli_model_operand(const cli_options *options, const char *command);

/* The input files that a command line gives. */
typedef struct cli_sources {
    cli_strings named;  /* --input NAME=FILE */
    const char *folder; /* --inputs DIR */
} cli_sources;

/* Exits on wrong usage. */
void cli_check_sources(const cli_sources *sources);

/* Reads a model's file, or that of the job's folder, and counts the ports. */
bool cli_job_read_model(cli_job *job, const char *path);
/* As tl_onnx_fix_dim and tl_onnx_import, for any kind of model. A failure sets tool_error. */
bool cli_job_fix_dim(const cli_job *job, const char *name, int64_t size);
tl_status cli_job_build(const cli_job *job, tl_context *cx);
/* For a job with an outline: fails, naming the first size that is not fixed, or what the sizes do
 * not suit. */
bool cli_job_has_sizes(const cli_job *job);

/* Loads the model of a job, and leaves it at that. */
bool cli_job_load(cli_job *job, const char *path, const cli_options *options);
bool cli_job_read_sources(cli_job *job, const cli_sources *sources);
/* If there are none, a case brings those of its first data set. */
bool cli_job_read_sources_or_own(cli_job *job, const cli_sources *sources);
/* The same for a case's test_data_set_N, without the expected outputs. */
bool cli_job_read_set_inputs(cli_job *job, int set);
/* Gives ports the type or rank that they lack from the inputs that the job has, and axes whose
 * sizes differ there a name each. */
bool cli_job_declare_inputs(cli_job *job);
bool cli_is_fixed_by_option(const cli_job *job, const char *name);
/* Checks and converts the inputs that the job has, and fixes and binds what they decide. */
bool cli_job_fit(cli_job *job);
/* The same, where no input or size may be missing. */
bool cli_job_fit_for_run(cli_job *job);
/* Imports the model for those inputs. Named dimensions stay symbolic if the model allows. */
bool cli_job_import(cli_job *job, tl_context *cx);
/* Imports the model as it stands into a context that is then dropped. A failure sets tool_error. */
tl_status cli_job_try_import(const cli_job *job);
/* Fills job->run from the inputs. Fails if the program does not take their sizes. */
bool cli_job_size_symbols(cli_job *job);
void cli_note_fixed_sizes(const char *obstacle);
/* From a model's file to a context and the options to compile it with, for commands that do not
 * run it. */
bool cli_import(tl_context *cx, const char *path, const cli_options *options,
                const cli_sources *sources, tl_options *compile);
/* Fails, naming the first input that has no value. */
bool cli_job_has_inputs(const cli_job *job);

/* Fails for a model that no input can make run. */
bool cli_job_check_operators(cli_job *job);

typedef enum cli_profile_rows { CLI_BY_LAUNCH, CLI_BY_NODE, CLI_BY_KIND } cli_profile_rows;

/* Prints where the time goes in a job that has run. */
bool cli_print_profile(const cli_job *job, cli_profile_rows by);

typedef enum cli_file_format { CLI_NPY, CLI_PB } cli_file_format;
extern const char *const cli_endings[]; /* by format, and then NULL */

/* Removes each output_K.npy and output_K.pb of a folder, but for files that are inputs too. */
bool cli_remove_outputs(const char *folder, const cli_sources *spared);
bool cli_job_write_outputs(const cli_job *job, const char *folder, cli_file_format form);

#endif
