#include "bench/blas.h"

#include <dlfcn.h>
#include <string.h>

void *bench_load(const char *file, const char *const *usual, const bench_symbol *symbols)
{
    const char *const *names = file ? (const char *const[]){file, NULL} : usual;
    void *library = NULL;
    for (int n = 0; !library && names[n]; n++) {
        library = dlopen(names[n], RTLD_NOW | RTLD_LOCAL);
        if (!library && n == 0)
            cli_fail("%s", dlerror());
    }
    for (; library && symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address) {
            cli_fail("%s", dlerror());
            dlclose(library);
            return NULL;
        }
        memcpy(symbols->function, &address, sizeof address);
    }
    return library;
}
