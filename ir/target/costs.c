#include "ir/target/costs.h"

/* One core gets through some 20 units of work in a nanosecond. */
const tl_costs tl_cpu_costs = {
    .parallel_work = 1 << 17,
    .task_work = 1 << 16,
    .serial_work = 1 << 16,
    .busy_rows = 8,
    .split_rows = {7, 1 << 16, 1 << 14},
    .split_columns = {1024, 1 << 13, 1 << 11},
    .split_contraction = {4096, 1 << 13, 1 << 10},
    .redundancy = 1.25,
    .row_bytes = 64 << 10,
    .recomputed_passes = 3,
    .recomputed_work = 5,
    .stored_pairs = 8,
    .masked_pieces = 4,
    .shortest_piece = 16,
    .counted_sort = 256,
    .serial_chunk = 4096,
    .private_tables = 64,
    .sum_chain = 256,
    .stencil_bytes = 256 << 10,
};

/* Every launch is spread over all blocks, so tasks have no least size. */
const tl_costs tl_gpu_costs = {
    .serial_work = 1 << 16,
    .busy_rows = 32,
    .split_rows = {127, 1 << 15, 1 << 13},
    .split_columns = {1 << 15, 1 << 9, 1 << 6},
    .split_contraction = {1 << 17, 1 << 12, 1 << 9},
    .redundancy = 1.25,
    .row_bytes = 64 << 10,
    .recomputed_passes = 3,
    .recomputed_work = 5,
    .masked_pieces = 8,
    .shortest_piece = 16,
    .counted_sort = 1024,
    .serial_chunk = 256,
    .private_tables = 4096,
    .sum_chain = 256,
    .stencil_bytes = 256 << 10,
};
