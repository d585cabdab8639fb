/* A file mapped for reading, whose owners are counted.
 *
 * The pages that have been read count towards the process's memory until they are dropped. To drop
 * one loses nothing, since a later read fetches it again. */
#ifndef TL_SUPPORT_MAPPING_H
#define TL_SUPPORT_MAPPING_H

#include <tenlo/base.h>

#include <stdatomic.h>
#include <sys/stat.h>

typedef struct tl_mapping {
    const unsigned char *bytes;
    size_t size;
    atomic_int owners;
    bool serves_programs; /* those with `map_weights` may own it too, and read it in place */
    bool is_copy;         /* the bytes are on the heap, and there is no file */
    struct stat facts;    /* of the file, when it was mapped */
    bool has_checksum;    /* if a write might leave those as they are */
    uint64_t checksum;
    char path[]; /* absolute, or empty */
} tl_mapping;

/* The caller is the first owner, and may close the file. NULL on failure, with errno set. */
tl_mapping *tl_mapping_create(int file, size_t size, const char *path);
/* The same for a path, with a message in which `what` says what the file should be. The caller
 * releases *mapping even after a failure. */
tl_status tl_mapping_open(const char *path, const char *what, tl_mapping **mapping);
/* A copy of some bytes that stands in for a file. NULL if memory runs out. */
tl_mapping *tl_mapping_copy(const void *bytes, size_t size);
void tl_mapping_retain(tl_mapping *mapping);
void tl_mapping_release(tl_mapping *mapping); /* accepts NULL */

/* Fails if the file has been written to since, for then a read would give other bytes, or SIGBUS.
 * One that has been renamed or deleted is taken to be as it was. */
tl_status tl_mapping_check(const tl_mapping *mapping);

bool tl_mapping_holds(const tl_mapping *mapping, const void *address);

/* Drops the pages in and around a stretch of the mapping. */
void tl_mapping_drop(const tl_mapping *mapping, const void *at, size_t bytes);

#endif
