#include "support/library.h"

#include <dlfcn.h>
#include <string.h>

const char *tl_library_bind(void *library, const tl_import *imports, int count, void *table)
{
    for (int i = 0; i < count; i++) {
        void *address = dlsym(library, imports[i].name);
        if (!address)
            return imports[i].name;
        memcpy((char *)table + imports[i].offset, &address, sizeof address);
    }
    return NULL;
}
