/* .pb files: what is read must survive being written. scripts/fuzz brings the seeds. */
#include "tests/fuzz/harness.h"

#include <tenlo/onnx.h>

#include <stdio.h>
#include <string.h>

void fuzz_prepare(void)
{
}

void fuzz_one(tl_bytes input)
{
    write_file("input", input);
    tl_array read, again;
    if (!is_taken(tl_onnx_read_tensor("input", &read)))
        return;
    remove("again");
    DEMAND(tl_onnx_write_tensor("again", "x", &read) == TL_OK);
    DEMAND(tl_onnx_read_tensor("again", &again) == TL_OK);
    DEMAND(again.dtype == read.dtype && again.rank == read.rank && again.bytes == read.bytes);
    DEMAND(memcmp(again.data, read.data, read.bytes) == 0);
    tl_device_free(TL_DEVICE_CPU, read.data);
    tl_device_free(TL_DEVICE_CPU, again.data);
}
