/* Two targets of tenlo_add_model. Both multiply each row by (2, 3). */
#include <stdio.h>

#include "any_rows.h"
#include "pair.h"

int main(int argc, char **argv)
{
    float x[] = {1, 1, 2, 2, 3, 3}, y[6] = {0}, z[6] = {0};
    const void *inputs[] = {x};
    if (pair_run(inputs, (void *[]){y}))
        fprintf(stderr, "%s\n", pair_error());
    if (any_rows_load(argv[argc - 1], 0) ||
        any_rows_run_with(inputs, (void *[]){z}, (const int64_t[]){3}, NULL))
        fprintf(stderr, "%s\n", any_rows_error());
    return y[2] == 4 && y[3] == 6 && y[4] == 0 && z[4] == 6 && z[5] == 9 ? 0 : 1;
}
