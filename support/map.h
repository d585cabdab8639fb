/* A hash map from pointers to pointers, in an arena. All zero is an empty one. It cannot be
 * iterated, so that no result depends on addresses. */
#ifndef TL_SUPPORT_MAP_H
#define TL_SUPPORT_MAP_H

#include "support/arena.h"

typedef struct tl_map {
    struct tl_map_slot *slots;
    size_t count, capacity;
} tl_map;

/* NULL if the key is absent. */
void *tl_map_get(const tl_map *map, const void *key);
void tl_map_put(tl_arena *arena, tl_map *map, const void *key, void *value);

/* The same map holding counts or positions. An absent key gives -1. */
int tl_map_get_int(const tl_map *map, const void *key);
void tl_map_put_int(tl_arena *arena, tl_map *map, const void *key, int value);

tl_map tl_map_copy(tl_arena *arena, const tl_map *map);

/* Empties the map, and lets the arena use its storage again. */
void tl_map_release(tl_arena *arena, tl_map *map);

#endif
