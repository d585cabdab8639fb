/* How many cores this process can keep busy. */
#ifndef TL_RUNTIME_CPU_CORES_H
#define TL_RUNTIME_CPU_CORES_H

#include <stdint.h>

/* The least CPU quota, in whole cores, of the process's cgroups and their ancestors; INT64_MAX if
 * none has one. `root` goes before every path, and is "" outside tests. */
int64_t tl_cores_in_quota(const char *root);

#endif
