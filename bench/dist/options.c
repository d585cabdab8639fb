#include <float.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "bench/dist/dist.h"
#include "tool/argument.h"

static const char help[] =
    "Usage: [mpirun -np RANKS] tenlo-dist [OPTION]...\n"
    "Times a tensor-parallel step: in each layer, two matrix products and an all-reduce.\n"
    "\n"
    "As in SuperBench's dist_inference:\n"
    "  -m N, -n N, -k N         a rank's hidden size (80), the batch (128), the input size (128)\n"
    "  --alpha X, --beta X      the scales of each product and of its addend (1, 1)\n"
    "  --num_layers N           in a step (50)\n"
    "  --num_warmups N          steps that are not timed (20)\n"
    "  --num_iters N            steps that are (100)\n"
    "  --use_cuda_graph         capture the step once, and launch that\n"
    "  --tune_gemm              tune the products; the ranks share out the candidates\n"
    "\n"
    "Besides:\n"
    "  --device cpu|cuda        default: cuda if there is a GPU\n"
    "  --dtype f16|bf16|f32|f64 default: f16 on a GPU, and f32 on the CPU\n"
    "  --gemm tenlo|vendor      who multiplies: tenlo (default), or OpenBLAS or cuBLASLt\n"
    "  --threads N              CPU threads of each rank (1)\n"
    "  --tune_seconds X         the limit on tuning tenlo's schedules (10)\n"
    "  --use_sharp              ask NCCL for CollNet\n"
    "  --use_user_buffer_registration\n"
    "                           reduce in buffers that are registered with NCCL\n"
    "  --json FILE              write the summary there too\n"
    "  --plan RANKS             model the step's time on up to 1024 ranks, with a link of\n"
    "  --link_latency US        so many microseconds for each message (5),\n"
    "  --link_bandwidth GB/S    and this bandwidth for each rank (25)\n"
    "  --help, --version\n"
    "\n"
    "The exit status is 0 on success, 1 for bad input or a failed check, and 2 for wrong usage.\n";

enum { MOST_THREADS = 1024, MOST_STEPS = 100000000, LARGEST_SIZE = 1 << 24 };

#define FLAGS(X)                                                                                   \
    X(alpha, required_argument)                                                                    \
    X(beta, required_argument)                                                                     \
    X(num_layers, required_argument)                                                               \
    X(num_warmups, required_argument)                                                              \
    X(num_iters, required_argument)                                                                \
    X(use_cuda_graph, no_argument)                                                                 \
    X(tune_gemm, no_argument)                                                                      \
    X(device, required_argument)                                                                   \
    X(dtype, required_argument)                                                                    \
    X(gemm, required_argument)                                                                     \
    X(threads, required_argument)                                                                  \
    X(tune_seconds, required_argument)                                                             \
    X(use_sharp, no_argument)                                                                      \
    X(use_user_buffer_registration, no_argument)                                                   \
    X(json, required_argument)                                                                     \
    X(plan, required_argument)                                                                     \
    X(link_latency, required_argument)                                                             \
    X(link_bandwidth, required_argument)                                                           \
    X(version, no_argument)

#define ENUMERATOR(name, argument) FLAG_##name,
#define ROW(name, argument) {#name, argument, NULL, FLAG_##name},

enum { BEFORE_FLAGS = UCHAR_MAX, FLAGS(ENUMERATOR) };
static const struct option flags[] = {FLAGS(ROW){"help", no_argument, NULL, 'h'}, {0}};

static int count_in(const char *flag, int least, int most)
{
    return (int)tool_parse_integer(flag, optarg, least, most);
}

static float scale_in(const char *flag)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(fabs(value) <= FLT_MAX))
        tool_usage_error("%s takes a number such as -0.5, not '%s'", flag, optarg);
    return (float)value;
}

typedef struct parser {
    dist_options o;
    bool has_device, has_dtype;
} parser;

static void read_choice(parser *p, int flag)
{
    static const char *const devices[] = {"cpu", "cuda", NULL}, *const gemms[] = {"tenlo", "vendor",
                                                                                  NULL};
    static const char *const dtypes[] = {"f16", "bf16", "f32", "f64", NULL};
    p->has_device |= flag == FLAG_device;
    p->has_dtype |= flag == FLAG_dtype;
    if (flag == FLAG_device)
        p->o.device =
            tool_parse_choice("--device", optarg, devices) ? TL_DEVICE_CUDA : TL_DEVICE_CPU;
    else if (flag == FLAG_dtype)
        p->o.dtype = (tl_dtype)(TL_F16 + tool_parse_choice("--dtype", optarg, dtypes));
    else
        p->o.uses_vendor = tool_parse_choice("--gemm", optarg, gemms);
}

static void read_flag(parser *p, int flag, const char *word)
{
    dist_options *o = &p->o;
    switch (flag) {
    case 'm': o->m = count_in("-m", 1, LARGEST_SIZE); break;
    case 'n': o->n = count_in("-n", 1, LARGEST_SIZE); break;
    case 'k': o->k = count_in("-k", 1, LARGEST_SIZE); break;
    case FLAG_alpha: o->alpha = scale_in("--alpha"); break;
    case FLAG_beta: o->beta = scale_in("--beta"); break;
    case FLAG_num_layers: o->layers = count_in("--num_layers", 1, MOST_STEPS); break;
    case FLAG_num_warmups: o->warmups = count_in("--num_warmups", 0, MOST_STEPS); break;
    case FLAG_num_iters: o->iterations = count_in("--num_iters", 1, MOST_STEPS); break;
    case FLAG_threads: o->threads = count_in("--threads", 1, MOST_THREADS); break;
    case FLAG_plan: o->planned_ranks = count_in("--plan", 1, DIST_MOST_RANKS); break;
    case FLAG_tune_seconds: o->tune_seconds = tool_parse_number("--tune_seconds", optarg); break;
    case FLAG_link_latency: o->link_latency = tool_parse_number("--link_latency", optarg); break;
    case FLAG_link_bandwidth:
        o->link_bandwidth = tool_parse_number("--link_bandwidth", optarg);
        break;
    case FLAG_use_cuda_graph: o->uses_graph = true; break;
    case FLAG_tune_gemm: o->tunes = true; break;
    case FLAG_use_sharp: o->uses_sharp = true; break;
    case FLAG_use_user_buffer_registration: o->registers = true; break;
    case FLAG_json: o->json = optarg; break;
    case FLAG_device:
    case FLAG_dtype:
    case FLAG_gemm: read_choice(p, flag); break;
    case FLAG_version: tool_print_version(); exit(tool_finish(TOOL_EXIT_OK));
    case 'h': fputs(help, stdout); exit(tool_finish(TOOL_EXIT_OK));
    case ':': tool_usage_error("%s needs a value", word);
    default: tool_usage_error("there is no option %s", word);
    }
}

dist_options dist_parse(int argc, char **argv)
{
    parser p = {.o = {.m = 80,
                      .n = 128,
                      .k = 128,
                      .layers = 50,
                      .warmups = 20,
                      .iterations = 100,
                      .threads = 1,
                      .alpha = 1,
                      .beta = 1,
                      .tune_seconds = 10,
                      .link_latency = 5,
                      .link_bandwidth = 25}};
    for (int at = 1, flag; (flag = getopt_long(argc, argv, "-:hm:n:k:", flags, NULL)) != -1;
         at = optind)
        read_flag(&p, flag, argv[at]);
    if (optind < argc)
        read_flag(&p, '?', argv[optind]);
    if (p.o.link_bandwidth < 1e-9)
        tool_usage_error("--link_bandwidth must be above zero");
    if (!p.has_device)
        p.o.device = tl_device_describe(TL_DEVICE_CUDA, NULL, 0) ? TL_DEVICE_CPU : TL_DEVICE_CUDA;
    if (!p.has_dtype)
        p.o.dtype = p.o.device == TL_DEVICE_CUDA ? TL_F16 : TL_F32;
    return p.o;
}

char *dist_describe(const dist_options *o)
{
    return tool_format(
        "m=%d, n=%d, k=%d, alpha=%f, beta=%f, num_layers=%d, num_warmups=%d, "
        "num_iters=%d, use_cuda_graph=%d, tune_gemm=%d, device=%s, dtype=%s, gemm=%s",
        o->m, o->n, o->k, o->alpha, o->beta, o->layers, o->warmups, o->iterations, o->uses_graph,
        o->tunes, o->device == TL_DEVICE_CUDA ? "cuda" : "cpu", tl_dtype_name(o->dtype),
        o->uses_vendor ? "vendor" : "tenlo");
}
