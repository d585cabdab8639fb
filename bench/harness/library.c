#include "bench/harness/library.h"

#include <dlfcn.h>
#include <string.h>

#include "tool/message.h"

bool bench_bind(void *library, const bench_symbol *symbols)
{
    for (; symbols->name; symbols++) {
        void *address = dlsym(library, symbols->name);
        if (!address)
            return tool_fail("%s", dlerror());
        memcpy(symbols->function, &address, sizeof address);
    }
    return true;
}

void *bench_load(const char *file, const char *const *usual, const bench_symbol *symbols)
{
    const char *const *names = file ? (const char *const[]){file, NULL} : usual;
    void *library = NULL;
    for (int n = 0; !library && names[n]; n++) {
        library = dlopen(names[n], RTLD_NOW | RTLD_LOCAL);
        if (!library && n == 0)
            tool_fail("%s", dlerror());
    }
    if (library && !bench_bind(library, symbols)) {
        dlclose(library);
        return NULL;
    }
    return library;
}
