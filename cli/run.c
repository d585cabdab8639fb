/* tenlo run */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/bench.h"
#include "cli/array.h"
#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo run MODEL.onnx (--input NAME=FILE ... | --inputs DIR) --out DIR [OPTION]...\n"
    "Compiles a model for the given inputs, and runs it once.\n"
    "\n"
    "  --input NAME=FILE      an input, as a .npy or .pb file; repeatable\n"
    "  --inputs DIR           all inputs, as input_0.npy (or .pb), input_1.npy...\n"
    "  --out DIR              where output_0.npy, output_1.npy... go; created if need be\n"
    "  --format npy|pb        of the outputs (default npy)\n"
    "  --profile              run it again and again, and print the time of each kernel;\n"
    "                         --out is then optional, and a case folder brings its own inputs\n";

typedef enum format { NPY, PB } format;
static const char *const endings[] = {[NPY] = "npy", [PB] = "pb", NULL};

static bool make_folders(const char *folder)
{
    char *path = cli_format("%s/", folder);
    bool ok = true;
    for (char *slash = strchr(path + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat facts;
        int error = mkdir(path, 0777) == 0 ? 0 : errno;
        if (error && (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)))
            ok = cli_fail("cannot create the folder %s: %s", path, strerror(error));
        *slash = '/';
    }
    free(path);
    return ok;
}

typedef struct output_file {
    char *path, *draft;
} output_file;

static bool write_draft(const cli_job *job, int k, const output_file *file, format form)
{
    struct stat facts;
    if (stat(file->path, &facts) == 0 && S_ISDIR(facts.st_mode))
        return cli_fail("cannot write %s: it is a folder", file->path);
    if (form == NPY)
        return cli_npy_write(file->draft, &job->outputs[k]);
    tl_onnx_port port;
    return cli_ok(tl_onnx_output(job->model, k, &port)) &&
           cli_ok(tl_onnx_write_tensor(file->draft, port.name, &job->outputs[k]));
}

/* The files get their names only once all are complete, so a failure leaves none behind. */
static bool write_outputs(const cli_job *job, const char *folder, format form)
{
    int count = job->output_count, placed = 0;
    output_file *files = cli_alloc((size_t)count, sizeof *files);
    bool ok = make_folders(folder);
    for (int k = 0; k < count; k++) {
        files[k].path = cli_format("%s/output_%d.%s", folder, k, endings[form]);
        files[k].draft = cli_format("%s/.output_%d.%ld", folder, k, (long)getpid());
        ok = ok && write_draft(job, k, &files[k], form);
    }
    while (ok && placed < count) {
        if (rename(files[placed].draft, files[placed].path) == 0)
            placed++;
        else
            ok = cli_fail("cannot write %s: %s", files[placed].path, strerror(errno));
    }
    for (int k = 0; k < count; k++) {
        if (!ok)
            unlink(k < placed ? files[k].path : files[k].draft);
        free(files[k].path);
        free(files[k].draft);
    }
    free(files);
    return ok;
}

static bool read_inputs(cli_job *job, const cli_sources *sources, bool profile)
{
    if (!profile || !job->folder || sources->folder || sources->named.count)
        return cli_job_read_sources(job, sources);
    char *own = cli_format("%s/test_data_set_0", job->folder);
    bool ok = cli_job_read_sources(job, &(cli_sources){.folder = own});
    free(own);
    return ok;
}

int cli_run_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *out = NULL, *ending = endings[NPY];
    bool profile = false;
    const cli_flag flags[] = {
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {"out", .value = &out},
        {"format", .value = &ending},
        {"profile", .given = &profile},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "run");
    format form = cli_parse_choice("--format", ending, endings);
    if (out ? !*out : !profile)
        cli_usage_error("run needs --out DIR");
    if (profile && options.compile.device == TL_DEVICE_REFERENCE)
        cli_usage_error("--profile times kernels, and --device ref has none");
    cli_check_sources(&sources);

    cli_job job;
    bool ok = cli_job_open(&job, model, &options) && read_inputs(&job, &sources, profile) &&
              cli_job_compile(&job) && cli_job_run(&job) &&
              (!profile || bench_print_profile(&job)) && (!out || write_outputs(&job, out, form));
    cli_job_close(&job);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? CLI_EXIT_OK : cli_report();
}
