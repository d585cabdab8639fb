/* A saved program in a model's place. */
#ifndef TL_CLI_SAVED_H
#define TL_CLI_SAVED_H

#include "cli/cli.h"

/* Whether a file's name ends with ".tenlo", or its contents start as a saved program's do. */
bool cli_is_saved(const char *path);

/* Gives the job its outline, its program and that program's device. */
bool cli_saved_load(cli_job *job, const char *path);

/* Fails for a program whose ports do not suit the command line's dense arrays. */
bool cli_saved_is_dense(const cli_job *job);

#endif
