/* The tenlo program. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo COMMAND [ARGUMENT]... [OPTION]...\n"
    "Compiles models to CPU and GPU code, and runs them. A MODEL is an ONNX file, or a .tl file of\n"
    "index notation. A program that save wrote serves run, check, bench and info too.\n"
    "\n"
    "  tenlo run   MODEL (--input NAME=FILE ... | --inputs DIR) --out DIR [--format npy|pb]\n"
    "  tenlo run   (CASE | MODEL --inputs DIR) --profile [--by launch|node|kind]\n"
    "  tenlo check CASE...\n"
    "  tenlo bench [CASE | MODEL | SUITE]... [--json FILE] [--html FILE]\n"
    "  tenlo debug (CASE | MODEL --inputs DIR) [--compare [TOLERANCE]]\n"
    "  tenlo emit  MODEL --stage graph|expr|kernels|schedule|loops|llvm|asm|cuda|ptx|dot\n"
    "  tenlo aot   MODEL --name NAME --out DIR [--external-weights] [--unchecked-tensor-cores]\n"
    "  tenlo save  MODEL --out FILE\n"
    "  tenlo info  [MODEL]\n"
    "\n"
    "'tenlo COMMAND --help' says more. The exit status is 0 on success, 1 for bad input or a\n"
    "failed check, and 2 for wrong usage.\n";

typedef struct command {
    const char *name;
    int (*run)(int argc, char **argv);
} command;

static const command commands[] = {
    {"run", cli_run_command},     {"check", cli_check_command}, {"bench", cli_bench_command},
    {"emit", cli_emit_command},   {"aot", cli_aot_command},     {"save", cli_save_command},
    {"debug", cli_debug_command}, {"info", cli_info_command},
};

static const command *find_command(const char *name)
{
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

/* Options may come before the command, and the word after one may be its value. */
static int locate_command(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (find_command(argv[i]))
            return i;
        if (argv[i][0] != '-' && (i == 1 || argv[i - 1][0] != '-'))
            tool_usage_error("there is no command '%s'", argv[i]);
    }
    return 0;
}

int main(int argc, char **argv)
{
    tl_set_logger(tool_log_warnings, NULL);
    int at = locate_command(argc, argv);
    if (!at) {
        argv[0] = "tenlo";
        cli_parse(argc, argv, help, NULL);
        tool_usage_error("a command is needed: run, check, bench, debug, emit, aot, save or info");
    }
    char *name = argv[at];
    memmove(&argv[2], &argv[1], (size_t)(at - 1) * sizeof *argv);
    argv[1] = name;
    return tool_finish(find_command(name)->run(argc - 1, argv + 1));
}
