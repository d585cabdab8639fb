/* The little that a library needs done with ELF objects, which are 64-bit and little-endian.
 * Results live in the arena. */
#ifndef TL_DRIVER_AOT_OBJECT_H
#define TL_DRIVER_AOT_OBJECT_H

#include "support/bytes.h"

/* One file of an archive. */
typedef struct tl_member {
    const char *name; /* of at most 15 characters */
    tl_pieces contents;
    TL_VEC(const char *) symbols; /* that it defines */
} tl_member;

typedef struct tl_renaming {
    /* A global symbol's new name, or NULL to keep the old. */
    const char *(*rename)(const char *name, bool is_defined, void *state);
    void *state;
    bool hides;   /* what the object defines does not show outside a shared library */
    bool weakens; /* and it may be defined more than once */
} tl_renaming;

/* A copy of an object that we compiled ourselves. */
tl_member tl_object_rename(tl_arena *arena, tl_bytes object, tl_renaming renaming);

/* An object with two read-only things: some data, and an array of other objects' functions. */
typedef struct tl_data_object {
    tl_bytes sibling; /* any object for the same machine */
    const char *data_name, *array_name;
    const tl_pieces *data;
    const char *const *functions;
    int function_count;
} tl_data_object;

tl_member tl_object_with_data(tl_arena *arena, const tl_data_object *wanted);

#endif
