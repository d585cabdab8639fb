/* Finding out whether a model is one matrix product, which a BLAS could compute too. */
#ifndef TL_CLI_FIND_GEMM_H
#define TL_CLI_FIND_GEMM_H

#include "bench/harness/suite.h"
#include "cli/cli.h"

/* For a job that has run on random inputs. If so, fills in all but the name and the time. */
bool cli_find_gemm(const bench_settings *settings, const cli_job *job, bench_own_gemm *gemm);

#endif
