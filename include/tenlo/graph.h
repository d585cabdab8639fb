/* Contexts, tensors and shapes.
 *
 * A context owns its tensors, and one thread uses it at a time. A builder (any function that
 * returns a tl_tensor) returns NULL on a mistake. The first mistake sticks to the context and later
 * builders pass NULL along, so check once, with tl_compile or tl_context_status. */
#ifndef TENLO_GRAPH_H
#define TENLO_GRAPH_H

#include <tenlo/base.h>

typedef struct tl_context tl_context;
typedef struct tl_tensor tl_tensor;

/* The length of an axis: a size, or a handle to a symbolic size. Handles are negative, and equal
 * when their sizes always are. To do arithmetic on one, see tl_extent_value. */
typedef int64_t tl_extent;

/* Borrowed arrays. A builder copies what it keeps. */
typedef struct tl_ints {
    const int64_t *at;
    int count;
} tl_ints;

typedef struct tl_list {
    tl_tensor *const *at;
    int count;
} tl_list;

typedef tl_ints tl_shape; /* of tl_extent */

typedef enum tl_reducer { TL_SUM, TL_PROD, TL_MAX, TL_MIN } tl_reducer;

/* Array literals. In C they last to the end of their block. In C++ they last until the thread comes
 * to the same use of the macro again, or as long as an `auto` variable that they initialise.
 * TL_NONE is no integers: the shape of a scalar, or no axes. */
#ifdef __cplusplus
template <class Item, int count> struct tl_literal_items {
    Item at[count];
};
template <class List, class Item, int count> struct tl_literal {
    tl_kept<tl_literal_items<Item, count>> items;
    operator List() const &
    {
        return List{items.value.at, count};
    }
    operator List() const &&
    {
        return List{items.keep()->at, count};
    }
};
template <class List, class Item, class Use, class... Given>
tl_literal<List, Item, sizeof...(Given)> tl_make_literal(Use use, Given... given)
{
    return {
        tl_to_keep(use, tl_literal_items<Item, sizeof...(Given)>{{static_cast<Item>(given)...}})};
}
#define TL_INTS(...) (tl_make_literal<tl_ints, int64_t>([] {}, __VA_ARGS__))
#define TL_LIST(...) (tl_make_literal<tl_list, tl_tensor *>([] {}, __VA_ARGS__))
#define TL_NONE (tl_ints{nullptr, 0})
#else
#define TL_INTS(...)                                                                               \
    ((tl_ints){(const int64_t[]){__VA_ARGS__},                                                     \
               (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))})
#define TL_LIST(...)                                                                               \
    ((tl_list){(tl_tensor *const[]){__VA_ARGS__},                                                  \
               (int)(sizeof((tl_tensor *const[]){__VA_ARGS__}) / sizeof(tl_tensor *))})
#define TL_NONE ((tl_ints){NULL, 0})
#endif
#define TL_SHAPE(...) TL_INTS(__VA_ARGS__)

/* NULL if memory ran out, which every other call accepts and reports. */
TL_API tl_context *tl_context_create(void);
TL_API void tl_context_free(tl_context *cx);

/* The first mistake made in this context, with its message in tl_last_error. */
TL_API tl_status tl_context_status(const tl_context *cx);

/* A size that is given at each run. The same name gives the same extent. */
TL_API tl_extent tl_symbol(tl_context *cx, const char *name);

/* A run takes inputs and outputs in the order of these calls, dense and row-major by default. */
TL_API tl_tensor *tl_input(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape);
TL_API void tl_output(tl_context *cx, const char *name, tl_tensor *value);
/* How many have been declared so far, whether by those calls, by a text or by a model. */
TL_API int tl_input_count(const tl_context *cx);
TL_API int tl_output_count(const tl_context *cx);
/* Their tensors, by number, for building on what a text or a model has declared. */
TL_API tl_tensor *tl_input_tensor(tl_context *cx, int input);
TL_API tl_tensor *tl_output_tensor(tl_context *cx, int output);

/* Makes later compiles read an input or write an output in place, with these strides: one per axis,
 * in elements. A stride is an extent or a negative number. TL_NONE makes the tensor dense again.
 * A run takes the address of the lowest element. An output's elements must not overlap, and what
 * lies between them is left alone. */
TL_API void tl_set_input_strides(tl_context *cx, int input, tl_ints strides);
TL_API void tl_set_output_strides(tl_context *cx, int output, tl_ints strides);

/* Makes an output update an input in place, so that a run takes the same pointer for both. They
 * must have one type, shape and strides. The graph still sees the input as it was before the run. A
 * scatter into the input then costs only the elements that it changes. */
TL_API void tl_set_output_in_place(tl_context *cx, int output, int input);

/* Copies data. The name, which may be NULL, appears in messages and printed stages. */
TL_API tl_tensor *tl_constant(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape,
                              const void *data);

/* A constant whose elements lie in a file, from a byte offset on. The file is mapped, and not read
 * until a compile, which fails if it has been written to since. A program takes its own copy,
 * unless it has `map_weights`. */
TL_API tl_tensor *tl_file_constant(tl_context *cx, const char *name, tl_dtype dtype, tl_shape shape,
                                   const char *path, int64_t offset);

/* Gives a tensor a name, for messages, profiles and pictures, and returns it. It changes no code. A
 * name that is given again passes to the later tensor. */
TL_API tl_tensor *tl_set_name(tl_context *cx, tl_tensor *x, const char *name);
/* The tensor that has a name from tl_set_name, from index notation or from an ONNX model, or else
 * the port of that name. To fetch its values, make it an output. */
TL_API tl_tensor *tl_named_tensor(tl_context *cx, const char *name);

/* Something that the host or a model asked for, as a profile names it. */
typedef struct tl_origin {
    const char *name; /* of an ONNX node, or of the tensor that an op gives or leads to; or "" */
    const char *kind; /* the ONNX operator, or else the op */
} tl_origin;

/* Literals: scalars that take the type of the tensor they meet, or else i64 and f32. */
TL_API tl_tensor *tl_int(tl_context *cx, int64_t value);
TL_API tl_tensor *tl_float(tl_context *cx, double value);

/* A NULL tensor reads as an f32 scalar. A shape lives as long as its context. */
TL_API tl_dtype tl_dtype_of(const tl_tensor *x);
TL_API int tl_rank(const tl_tensor *x);
TL_API tl_shape tl_shape_of(tl_context *cx, tl_tensor *x);
/* Here and everywhere, a negative axis counts from the end. */
TL_API tl_extent tl_dim(tl_context *cx, tl_tensor *x, int axis);

#endif
