/* Kernels that each try one function of the prelude, and write out just what it did. */
#ifndef TESTS_BUNDLE_PROBES_H
#define TESTS_BUNDLE_PROBES_H

#include <stdbool.h>
#include <stdint.h>

enum { PROBE_WORDS = 16384 }; /* of a probe's input, and of its output */

typedef struct probe_file {
    const char *defines, *kernels;
    bool needs_hopper;
} probe_file;

/* Numbers are small integers, whose sums are exact however a tensor core rounds. */
typedef enum probe_input { ANY_BITS, F16_NUMBERS, BF16_NUMBERS, F32_NUMBERS } probe_input;

typedef struct probe {
    const char *name;
    const probe_file *file;
    const char *kernel;
    int threads;
    int form; /* the kernel's third argument; with a map, its rank */
    probe_input input;
    bool has_map; /* of its input, or else of its output: */
    bool stores;
    bool plain; /* the map has no swizzle */
    bool is_cluster;
} probe;

extern const probe probes[];
extern const int probe_count;

/* Runs a probe on device 0. Returns false if that GPU lacks its instructions, and ends the process
 * with a message on any error. */
bool run_probe(const probe *p, uint32_t output[PROBE_WORDS]);

#endif
