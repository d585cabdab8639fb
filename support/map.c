#include "support/map.h"

struct tl_map_slot {
    const void *key;
    union {
        void *pointer;
        int number;
    };
};

/* The key's slot, or the empty one where it belongs. */
static struct tl_map_slot *probe(const tl_map *map, const void *key)
{
    size_t at = (uint64_t)(uintptr_t)key * 0x9E3779B97F4A7C15u >> 32;
    for (;; at++) {
        struct tl_map_slot *slot = &map->slots[at & (map->capacity - 1)];
        if (!slot->key || slot->key == key)
            return slot;
    }
}

static const struct tl_map_slot *find(const tl_map *map, const void *key)
{
    const struct tl_map_slot *slot = map->count ? probe(map, key) : NULL;
    return slot && slot->key ? slot : NULL;
}

static struct tl_map_slot *claim(tl_arena *arena, tl_map *map, const void *key)
{
    if (2 * map->count >= map->capacity) {
        tl_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 32};
        grown.slots = tl_block_take(arena, grown.capacity * sizeof *grown.slots);
        for (size_t i = 0; i < map->capacity; i++)
            if (map->slots[i].key)
                *probe(&grown, map->slots[i].key) = map->slots[i];
        tl_map_release(arena, map);
        *map = grown;
    }
    struct tl_map_slot *slot = probe(map, key);
    map->count += !slot->key;
    slot->key = key;
    return slot;
}

void *tl_map_get(const tl_map *map, const void *key)
{
    const struct tl_map_slot *slot = find(map, key);
    return slot ? slot->pointer : NULL;
}

void tl_map_put(tl_arena *arena, tl_map *map, const void *key, void *value)
{
    claim(arena, map, key)->pointer = value;
}

int tl_map_get_int(const tl_map *map, const void *key)
{
    const struct tl_map_slot *slot = find(map, key);
    return slot ? slot->number : -1;
}

void tl_map_put_int(tl_arena *arena, tl_map *map, const void *key, int value)
{
    claim(arena, map, key)->number = value;
}

tl_map tl_map_copy(tl_arena *arena, const tl_map *map)
{
    return (tl_map){tl_block_copy(arena, map->slots, map->capacity * sizeof *map->slots),
                    map->count, map->capacity};
}

void tl_map_release(tl_arena *arena, tl_map *map)
{
    tl_block_return(arena, map->slots, map->capacity * sizeof *map->slots);
    *map = (tl_map){0};
}
