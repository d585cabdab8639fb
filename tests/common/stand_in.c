#include "tests/common/stand_in.h"

#include "tests/common/hand_plan.h"

#include <dlfcn.h>

bool on_stand_in(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    return driver && dlsym(driver, "tl_emu_report");
}

void need_stand_in(void)
{
    if (!on_stand_in()) {
        print_message("skipped: this test is for the stand-in GPU\n");
        skip();
    }
}
