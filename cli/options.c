/* The command line's options. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "tool/text.h"

enum { OPERAND = 1, FIRST_FLAG = 256, MOST_THREADS = 1024, TUNE_SECONDS = 30 };

const char *const cli_devices[] = {
    [TL_DEVICE_CPU] = "cpu", [TL_DEVICE_CUDA] = "cuda", [TL_DEVICE_REFERENCE] = "ref", NULL};

void cli_print_help(const char *help)
{
    printf(
        "%s\n"
        "Common options:\n"
        "  --device cpu|cuda|ref  where to run (default cpu); ref is the slow interpreter\n"
        "  --threads N            CPU threads (default: one per core)\n"
        "  --dim NAME=SIZE        fix a named dimension of the model's inputs; repeatable\n"
        "  --arch ARCH            x86-64, x86-64-v3[+vnni], x86-64-v4[+vnni|+bf16],\n"
        "                         aarch64[+dotprod]; sm_80, sm_90a... for CUDA\n"
        "  --strict               no shortcuts that round otherwise than the model says\n"
        "  --approximate          allow faster but less exact convolutions and products\n"
        "  --map-weights          read external data in place; it must not change meanwhile\n"
        "  --tf32                 let tensor cores multiply f32, rounded to 10 bits of fraction\n"
        "  --schedule FILE        use these steps, in the form of emit --stage schedule\n"
        "  --tune [SECONDS]       search for faster schedules (default 30 s), and keep them\n"
        "  --trials               with --tune: list each candidate with its speed\n"
        "  --library-calls        let --tune and --schedule hand matrix products to cuBLASLt\n"
        "  --no-cache             neither read nor write compiled programs and tuned schedules\n"
        "  --help, --version\n",
        help);
}

static void append(cli_strings *list, const char *text, int capacity)
{
    if (!list->at)
        list->at = tool_alloc((size_t)capacity, sizeof *list->at);
    list->at[list->count++] = text;
}

static int count_flags(const cli_flag *flags)
{
    int count = 0;
    while (flags && flags[count].name)
        count++;
    return count;
}

static int argument_of(const cli_flag *flag)
{
    return !flag->given ? required_argument : flag->value ? optional_argument : no_argument;
}

static void read_flags(int argc, char **argv, const cli_flag *flags, cli_strings *operands)
{
    int count = count_flags(flags);
    struct option *table = tool_alloc((size_t)count + 1, sizeof *table);
    for (int i = 0; i < count; i++)
        table[i] = (struct option){flags[i].name, argument_of(&flags[i]), NULL, FIRST_FLAG + i};
    optind = 0;
    for (int at = 1, code; (code = getopt_long(argc, argv, "-:h", table, NULL)) != -1;
         at = optind) {
        if (code == ':')
            tool_usage_error("%s needs a value", argv[at]);
        if (code == '?' && optopt >= FIRST_FLAG)
            tool_usage_error("--%s takes no value", flags[optopt - FIRST_FLAG].name);
        if (code == '?')
            tool_usage_error("%s has no option %s", argv[0], argv[at]);
        if (code == OPERAND) {
            append(operands, optarg, argc);
            continue;
        }
        const cli_flag *flag = &flags[code == 'h' ? 0 : code - FIRST_FLAG];
        if (flag->given && flag->value && !optarg && optind < argc && tool_is_number(argv[optind]))
            optarg = argv[optind++];
        if (flag->given)
            *flag->given = true;
        if (flag->values)
            append(flag->values, optarg, argc);
        if (flag->value)
            *flag->value = optarg;
    }
    while (optind < argc)
        append(operands, argv[optind++], argc);
    free(table);
}

static void read_dims(cli_options *options, cli_strings texts)
{
    options->dims = tool_alloc((size_t)texts.count, sizeof *options->dims);
    for (int i = 0; i < texts.count; i++) {
        const char *text = texts.at[i], *equals = strrchr(text, '=');
        if (!equals || equals == text)
            tool_usage_error("--dim takes NAME=SIZE, not '%s'", text);
        cli_dim dim = {.size = tool_parse_integer("the SIZE of --dim", equals + 1, 0, INT64_MAX)};
        dim.name = tool_format("%.*s", (int)(equals - text), text);
        options->dims[options->dim_count++] = dim;
        for (int j = 0; j < i; j++)
            if (strcmp(options->dims[j].name, dim.name) == 0 && options->dims[j].size != dim.size)
                tool_usage_error("--dim gives '%s' two sizes", dim.name);
    }
}

static void choose_device(cli_options *options, const char *device)
{
    const char *arch = options->build.compile.arch;
    options->device_given = device != NULL;
    if (device)
        options->build.compile.device = tool_parse_choice("--device", device, cli_devices);
    if (!arch || strncmp(arch, "sm_", 3) != 0)
        return;
    if (device && options->build.compile.device != TL_DEVICE_CUDA)
        tool_usage_error("--arch %s is a GPU, but --device is %s", arch, device);
    options->build.compile.device = TL_DEVICE_CUDA;
}

/* cli_options_free frees the text. */
static bool read_schedule(cli_options *options, const char *path)
{
    char *text = NULL;
    bool ok = tool_read_text(path, &text);
    options->build.compile.schedule = text;
    return ok;
}

cli_options cli_parse(int argc, char **argv, const char *help, const cli_flag *flags)
{
    cli_options options = {.build.compile.size = sizeof(tl_options)};
    const char *device = NULL, *threads = NULL, *schedule = NULL, *seconds = NULL;
    cli_strings dims = {0};
    bool wants_help = false, wants_version = false;
    const cli_flag common[] = {
        {"help", .given = &wants_help}, /* first, for -h */
        {"version", .given = &wants_version},
        {"device", .value = &device},
        {"threads", .value = &threads},
        {"dim", .values = &dims},
        {"arch", .value = &options.build.compile.arch},
        {"strict", .given = &options.build.compile.strict},
        {"approximate", .given = &options.build.compile.approximate},
        {"map-weights", .given = &options.build.compile.map_weights},
        {"tf32", .given = &options.build.compile.tf32},
        {"library-calls", .given = &options.build.compile.library_calls},
        {"no-cache", .given = &options.build.no_cache},
        {"schedule", .value = &schedule},
        {"tune", .value = &seconds, .given = &options.build.tunes},
        {"trials", .given = &options.build.lists_trials},
    };
    int own = count_flags(flags), shared = sizeof common / sizeof *common;
    cli_flag *all = tool_alloc((size_t)shared + (size_t)own + 1, sizeof *all);
    for (int i = 0; i < shared + own; i++)
        all[i] = i < shared ? common[i] : flags[i - shared];
    read_flags(argc, argv, all, &options.operands);
    free(all);

    if (wants_help || wants_version) {
        if (wants_help)
            cli_print_help(help);
        else
            tool_print_version();
        exit(tool_finish(TOOL_EXIT_OK));
    }
    choose_device(&options, device);
    if (options.build.compile.strict && options.build.compile.approximate)
        tool_usage_error("--strict forbids what --approximate allows; choose one of them");
    if (threads)
        options.build.compile.threads =
            (int)tool_parse_integer("--threads", threads, 1, MOST_THREADS);
    read_dims(&options, dims);
    free(dims.at);
    options.build.tune_seconds = seconds ? tool_parse_number("--tune", seconds) : TUNE_SECONDS;
    if (options.build.lists_trials && !options.build.tunes)
        tool_usage_error("--trials is for --tune");
    if (options.build.tunes && options.build.compile.device == TL_DEVICE_REFERENCE)
        tool_usage_error("--tune is for --device cpu or cuda");
    if (schedule && !read_schedule(&options, schedule))
        exit(tool_report());
    return options;
}

void cli_options_free(cli_options *options)
{
    for (int i = 0; i < options->dim_count; i++)
        free(options->dims[i].name);
    free(options->dims);
    free((char *)options->build.compile.schedule);
    free(options->operands.at);
    free(options->fetched.at);
}

const char *cli_model_operand(const cli_options *options, const char *command)
{
    if (options->operands.count == 0)
        tool_usage_error("%s needs a model", command);
    if (options->operands.count > 1)
        tool_usage_error("%s takes one model, but got '%s' and '%s'", command,
                         options->operands.at[0], options->operands.at[1]);
    return options->operands.at[0];
}
