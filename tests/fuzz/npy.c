/* .npy files: what is read must survive being written. */
#include "tests/fuzz/harness.h"
#include "tool/array.h"

#include <stdio.h>
#include <string.h>

#define SEED(text) add_seed((tl_bytes){text, sizeof(text) - 1})

void fuzz_prepare(void)
{
    SEED("\x93NUMPY\1\0\x3a\0{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n12345678");
    SEED(
        "\x93NUMPY\2\0\x3c\0\0\0{'descr': '>i2', 'fortran_order': True, 'shape': (2L, 2), }\n12345678");
    SEED("\x93NUMPY\3\0\x30\0\0\0{\"shape\":(),\"fortran_order\":False,\"descr\":\"|b1\"}\1");
    for (int i = 0; i < 3; i++) {
        char path[32];
        tl_array array;
        snprintf(path, sizeof path, "seeds/own%d", i);
        DEMAND(tool_npy_read(path, &array));
        tool_array_free(&array);
    }
}

void fuzz_one(tl_bytes input)
{
    write_file("input", input);
    tl_array read, again;
    if (!tool_npy_read("input", &read))
        return;
    remove("again");
    DEMAND(tool_npy_write("again", &read) && tool_npy_read("again", &again));
    DEMAND(again.dtype == read.dtype && again.rank == read.rank && again.bytes == read.bytes);
    DEMAND(memcmp(again.data, read.data, read.bytes) == 0);
    tool_array_free(&read);
    tool_array_free(&again);
}
