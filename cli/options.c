/* The command line's options. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"

enum { OPERAND = 1, FIRST_FLAG = 256, MOST_THREADS = 1024, TUNE_SECONDS = 30 };

void cli_print_help(const char *help)
{
    printf(
        "%s\n"
        "Common options:\n"
        "  --device cpu|cuda|ref  where to run (default cpu); ref is the slow interpreter\n"
        "  --threads N            CPU threads (default: one per core)\n"
        "  --dim NAME=SIZE        fix a named dimension of the model's inputs; repeatable\n"
        "  --arch ARCH            x86-64, x86-64-v3, x86-64-v4, aarch64; sm_80, sm_90a... for CUDA\n"
        "  --strict               no shortcuts that round otherwise than the model says\n"
        "  --approximate          allow Winograd convolutions, which are faster but less exact\n"
        "  --map-weights          read external data in place; it must not change meanwhile\n"
        "  --tf32                 let tensor cores multiply f32, rounded to 10 bits of fraction\n"
        "  --schedule FILE        use these steps, in the form of emit --stage schedule\n"
        "  --tune [SECONDS]       search for faster schedules (default 30 s), and keep them\n"
        "  --library-calls        let --tune and --schedule hand matrix products to cuBLASLt\n"
        "  --no-cache             neither read nor write compiled programs and tuned schedules\n"
        "  --help, --version\n",
        help);
}

void cli_print_version(void)
{
    printf("tenlo %s\n", tl_version());
}

/* Whether a number took all of the text, but for blanks such as a script's carriage return. */
static bool is_whole_text(const char *text, const char *end)
{
    return end > text && !end[strspn(end, " \t\r\n")];
}

int64_t cli_parse_integer(const char *option, const char *text, int64_t least, int64_t most)
{
    char *end;
    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (!is_whole_text(text, end) || errno || value < least || value > most) {
        if (most == INT64_MAX)
            cli_usage_error("%s takes a whole number of at least %" PRId64 ", not '%s'", option,
                            least, text);
        cli_usage_error("%s takes a whole number from %" PRId64 " to %" PRId64 ", not '%s'", option,
                        least, most, text);
    }
    return value;
}

double cli_parse_number(const char *option, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (!is_whole_text(text, end) || !isfinite(value) || value < 0)
        cli_usage_error("%s takes a number such as 0.001 or 1e-3, not '%s'", option, text);
    return value;
}

int cli_parse_choice(const char *option, const char *text, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    cli_fail("%s", choices[0]);
    for (int i = 1; choices[i]; i++)
        cli_fail("%s%s%s", cli_error(), choices[i + 1] ? ", " : " or ", choices[i]);
    cli_usage_error("%s takes %s, not '%s'", option, cli_error(), text);
}

static void append(cli_strings *list, const char *text, int capacity)
{
    if (!list->at)
        list->at = cli_alloc((size_t)capacity, sizeof *list->at);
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

static bool is_number(const char *text)
{
    char *end;
    strtod(text, &end);
    return is_whole_text(text, end);
}

static void read_flags(int argc, char **argv, const cli_flag *flags, cli_strings *operands)
{
    int count = count_flags(flags);
    struct option *table = cli_alloc((size_t)count + 1, sizeof *table);
    for (int i = 0; i < count; i++)
        table[i] = (struct option){flags[i].name, argument_of(&flags[i]), NULL, FIRST_FLAG + i};
    optind = 0;
    for (int at = 1, code; (code = getopt_long(argc, argv, "-:h", table, NULL)) != -1;
         at = optind) {
        if (code == ':')
            cli_usage_error("%s needs a value", argv[at]);
        if (code == '?' && optopt >= FIRST_FLAG)
            cli_usage_error("--%s takes no value", flags[optopt - FIRST_FLAG].name);
        if (code == '?')
            cli_usage_error("%s has no option %s", argv[0], argv[at]);
        if (code == OPERAND) {
            append(operands, optarg, argc);
            continue;
        }
        const cli_flag *flag = &flags[code == 'h' ? 0 : code - FIRST_FLAG];
        if (flag->given && flag->value && !optarg && optind < argc && is_number(argv[optind]))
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
    options->dims = cli_alloc((size_t)texts.count, sizeof *options->dims);
    for (int i = 0; i < texts.count; i++) {
        const char *text = texts.at[i], *equals = strrchr(text, '=');
        if (!equals || equals == text)
            cli_usage_error("--dim takes NAME=SIZE, not '%s'", text);
        cli_dim dim = {.size = cli_parse_integer("the SIZE of --dim", equals + 1, 0, INT64_MAX)};
        dim.name = cli_format("%.*s", (int)(equals - text), text);
        options->dims[options->dim_count++] = dim;
        for (int j = 0; j < i; j++)
            if (strcmp(options->dims[j].name, dim.name) == 0 && options->dims[j].size != dim.size)
                cli_usage_error("--dim gives '%s' two sizes", dim.name);
    }
}

static void choose_device(cli_options *options, const char *device)
{
    static const char *const names[] = {
        [TL_DEVICE_CPU] = "cpu", [TL_DEVICE_CUDA] = "cuda", [TL_DEVICE_REFERENCE] = "ref", NULL};
    const char *arch = options->compile.arch;
    options->device_given = device != NULL;
    if (device)
        options->compile.device = cli_parse_choice("--device", device, names);
    if (!arch || strncmp(arch, "sm_", 3) != 0)
        return;
    if (device && options->compile.device != TL_DEVICE_CUDA)
        cli_usage_error("--arch %s is a GPU, but --device is %s", arch, device);
    options->compile.device = TL_DEVICE_CUDA;
}

cli_options cli_parse(int argc, char **argv, const char *help, const cli_flag *flags)
{
    cli_options options = {.compile = {.size = sizeof(tl_options)}};
    const char *device = NULL, *threads = NULL, *schedule = NULL, *seconds = NULL;
    cli_strings dims = {0};
    bool wants_help = false, wants_version = false;
    const cli_flag common[] = {
        {"help", .given = &wants_help}, /* first, for -h */
        {"version", .given = &wants_version},
        {"device", .value = &device},
        {"threads", .value = &threads},
        {"dim", .values = &dims},
        {"arch", .value = &options.compile.arch},
        {"strict", .given = &options.compile.strict},
        {"approximate", .given = &options.compile.approximate},
        {"map-weights", .given = &options.compile.map_weights},
        {"tf32", .given = &options.compile.tf32},
        {"library-calls", .given = &options.compile.library_calls},
        {"no-cache", .given = &options.no_cache},
        {"schedule", .value = &schedule},
        {"tune", .value = &seconds, .given = &options.tunes},
    };
    int own = count_flags(flags), shared = sizeof common / sizeof *common;
    cli_flag *all = cli_alloc((size_t)shared + (size_t)own + 1, sizeof *all);
    for (int i = 0; i < shared + own; i++)
        all[i] = i < shared ? common[i] : flags[i - shared];
    read_flags(argc, argv, all, &options.operands);
    free(all);

    if (wants_help || wants_version) {
        if (wants_help)
            cli_print_help(help);
        else
            cli_print_version();
        exit(cli_finish(CLI_EXIT_OK));
    }
    choose_device(&options, device);
    if (options.compile.strict && options.compile.approximate)
        cli_usage_error("--strict forbids what --approximate allows; choose one of them");
    if (threads)
        options.compile.threads = (int)cli_parse_integer("--threads", threads, 1, MOST_THREADS);
    read_dims(&options, dims);
    free(dims.at);
    options.tune_seconds = seconds ? cli_parse_number("--tune", seconds) : TUNE_SECONDS;
    if (options.tunes && options.compile.device == TL_DEVICE_REFERENCE)
        cli_usage_error("--tune is for --device cpu or cuda");
    if (schedule && !cli_read_schedule(&options, schedule))
        exit(cli_report());
    return options;
}

void cli_options_free(cli_options *options)
{
    for (int i = 0; i < options->dim_count; i++)
        free(options->dims[i].name);
    free(options->dims);
    free((char *)options->compile.schedule);
    free(options->operands.at);
}

const char *cli_model_operand(const cli_options *options, const char *command)
{
    if (options->operands.count == 0)
        cli_usage_error("%s needs a model", command);
    if (options->operands.count > 1)
        cli_usage_error("%s takes one model, but got '%s' and '%s'", command,
                        options->operands.at[0], options->operands.at[1]);
    return options->operands.at[0];
}
