/* Statuses, element types and extents, which every other header uses. */
#ifndef TENLO_BASE_H
#define TENLO_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TL_API extern "C" __attribute__((visibility("default")))
#else
#define TL_API __attribute__((visibility("default")))
#endif

#define TL_VERSION "0.1.0"
#define TL_MAX_RANK 16

#ifdef __cplusplus
/* C++ ends a temporary with its statement, where C keeps a literal to the end of its block. So each
 * use of a macro has a place, on each thread, that keeps its last value. */
template <class Value> struct tl_literal_place {
    Value value;
    bool is_taken; /* by a statement that has not ended, as in a recursive call */
};
/* The type of a lambda, the `Use`, tells one use from another. */
template <class Value, class Use> tl_literal_place<Value> *tl_place_for(Use)
{
    static thread_local tl_literal_place<Value> place;
    return &place;
}
template <class Value> struct tl_kept {
    Value value;
    tl_literal_place<Value> *place;
    mutable bool has_taken_place;

    /* Inlined, the first case would be taken for a dangling pointer. */
    __attribute__((noinline)) const Value *keep() const
    {
        if (place->is_taken)
            return &value;
        place->is_taken = has_taken_place = true;
        place->value = value;
        return &place->value;
    }
    ~tl_kept()
    {
        if (has_taken_place)
            place->is_taken = false;
    }
};
template <class Use, class Value> tl_kept<Value> tl_to_keep(Use use, const Value &value)
{
    return {value, tl_place_for<Value>(use), false};
}
#endif

/* A pointer to a structure that starts with its own size, and has the named fields set. In C++ the
 * fields come in the order of their declaration, and it lasts as TL_INTS does. */
// clang-format off
#ifdef __cplusplus
#define TL_SIZED(type, ...) (tl_to_keep([] {}, [&] {                                               \
    _Pragma("GCC diagnostic push")                                                                 \
    _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")                             \
    return __extension__ type{.size = sizeof(type), __VA_ARGS__};                                  \
    _Pragma("GCC diagnostic pop")                                                                  \
}()).keep())
#else
#define TL_SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#endif
// clang-format on

typedef enum tl_status {
    TL_OK,
    TL_ERR_ARGUMENT,    /* a null pointer, an axis out of range, a name used twice */
    TL_ERR_SHAPE,       /* sizes that do not fit together */
    TL_ERR_TYPE,        /* element types that do not fit the op or each other */
    TL_ERR_FILE,        /* a file that cannot be read or written, or is malformed */
    TL_ERR_UNSUPPORTED, /* valid, but beyond this build or this version */
    TL_ERR_DEVICE,      /* no GPU, or the GPU's driver refused */
    TL_ERR_MEMORY,
    TL_ERR_INTERNAL, /* a bug in tenlo */
    TL_ERR_INDEX,    /* a run met an index out of range, in a gather or a scatter */
    TL_ERR_STOPPED   /* the host stopped a loop */
} tl_status;

/* A TL_BOOL is one byte: zero is false, and true is written as 1. */
typedef enum tl_dtype {
    TL_BOOL,
    TL_I8,
    TL_I16,
    TL_I32,
    TL_I64,
    TL_U8,
    TL_U16,
    TL_U32,
    TL_U64,
    TL_F16,
    TL_BF16,
    TL_F32,
    TL_F64
} tl_dtype;

/* The version of the library that is running, which may be newer than TL_VERSION. */
TL_API const char *tl_version(void);

/* Why the last call on this thread that returned a status other than TL_OK did so.
 * Read it at once: a later call that can fail may replace it, even if it succeeds. */
TL_API const char *tl_last_error(void);

/* "f32" and so on; "?" for a value that is no tl_dtype. */
TL_API const char *tl_dtype_name(tl_dtype dtype);
/* Bytes per element; 0 for a value that is no tl_dtype. */
TL_API size_t tl_dtype_size(tl_dtype dtype);

#endif
