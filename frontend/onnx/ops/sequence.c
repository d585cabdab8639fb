/* Sequences and optionals. Their structure must be known at import, so they leave no trace in the
 * program. An optional that has an element is just that element. */
#include <inttypes.h>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/ops/formula.h"
#include "support/integer.h"

/* Each change copies a sequence, so the second limit is on all those of an import together. */
enum { LONGEST_SEQUENCE = 4096, MOST_ITEMS = 1 << 22 };

static const tl_onnx_sequence *sequence_arg(tl_onnx_call *call)
{
    const tl_onnx_sequence *sequence = tl_onnx_slot_arg(call, 0)->sequence;
    if (!sequence)
        tl_onnx_refuse(call, TL_ERR_TYPE, "input 0 ('%s') must be a sequence",
                       call->node->proto->input[0]);
    return sequence;
}

static tl_onnx_slot *item_arg(tl_onnx_call *call, int k, const tl_onnx_sequence *sequence)
{
    tl_dtype dtype = tl_onnx_arg_dtype(call, k);
    if (dtype != sequence->dtype)
        tl_onnx_refuse(call, TL_ERR_TYPE, "input %d is %s, but the sequence holds %s", k,
                       tl_dtype_name(dtype), tl_dtype_name(sequence->dtype));
    return tl_onnx_slot_arg(call, k);
}

static void give(tl_onnx_call *call, tl_onnx_slot slot)
{
    if (tl_onnx_wants(call, 0))
        call->importer->slots[call->node->outputs[0]] = slot;
}

static void check_length(tl_onnx_call *call, int64_t count)
{
    if (count > LONGEST_SEQUENCE)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "the sequence has %" PRId64 " tensors, and the limit is %d", count,
                       LONGEST_SEQUENCE);
}

/* Makes the first output a sequence, whose items the caller fills. */
static tl_onnx_sequence *give_sequence(tl_onnx_call *call, tl_dtype dtype, int64_t count)
{
    check_length(call, count);
    if ((call->importer->sequence_items += count) > MOST_ITEMS)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "the model's sequences hold more than %d tensors in all", MOST_ITEMS);
    tl_onnx_sequence *sequence = TL_NEW(call->arena, tl_onnx_sequence, 1);
    *sequence = (tl_onnx_sequence){dtype, (int)count, TL_NEW(call->arena, tl_onnx_slot *, count)};
    give(call, (tl_onnx_slot){.sequence = sequence});
    return sequence;
}

/* Input k as a position from 0 to `last`, which is also the default. */
static int position_arg(tl_onnx_call *call, int k, const tl_onnx_sequence *sequence, int last)
{
    int64_t position = tl_onnx_has_arg(call, k) ? tl_onnx_arg_int(call, k) : last;
    if (position < -sequence->count || position > last)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT,
                       "position %" PRId64 " is out of range for a sequence of %d", position,
                       sequence->count);
    return (int)(position < 0 ? position + sequence->count : position);
}

static tl_tensor *sequence_empty(tl_onnx_call *call)
{
    give_sequence(call, tl_onnx_attr_dtype(call, "dtype", TL_F32), 0);
    return NULL;
}

static tl_tensor *sequence_construct(tl_onnx_call *call)
{
    tl_onnx_sequence *sequence = give_sequence(call, tl_onnx_arg_dtype(call, 0), call->input_count);
    for (int k = 0; k < call->input_count; k++)
        sequence->items[k] = item_arg(call, k, sequence);
    return NULL;
}

static tl_tensor *sequence_insert(tl_onnx_call *call)
{
    const tl_onnx_sequence *old = sequence_arg(call);
    int position = position_arg(call, 2, old, old->count);
    tl_onnx_sequence *sequence = give_sequence(call, old->dtype, old->count + 1);
    for (int k = 0; k < old->count; k++)
        sequence->items[k + (k >= position)] = old->items[k];
    sequence->items[position] = item_arg(call, 1, old);
    return NULL;
}

static tl_tensor *sequence_erase(tl_onnx_call *call)
{
    const tl_onnx_sequence *old = sequence_arg(call);
    int position = position_arg(call, 1, old, old->count - 1);
    tl_onnx_sequence *sequence = give_sequence(call, old->dtype, old->count - 1);
    for (int k = 0; k < sequence->count; k++)
        sequence->items[k] = old->items[k + (k >= position)];
    return NULL;
}

static tl_tensor *sequence_at(tl_onnx_call *call)
{
    const tl_onnx_sequence *sequence = sequence_arg(call);
    tl_onnx_arg_dtype(call, 1); /* it has no default here */
    give(call, *sequence->items[position_arg(call, 1, sequence, sequence->count - 1)]);
    return NULL;
}

static tl_tensor *sequence_length(tl_onnx_call *call)
{
    return tl_cast(call->cx, tl_int(call->cx, sequence_arg(call)->count), TL_I64);
}

/* The sizes of the pieces: as input 1 lists them, or all equal to it but for the last. */
static tl_shape piece_sizes(tl_onnx_call *call, tl_extent whole)
{
    if (tl_onnx_has_arg(call, 1) && tl_onnx_arg_shape(call, 1).count)
        return tl_onnx_arg_sizes(call, 1);
    int64_t size = tl_onnx_has_arg(call, 1) ? tl_onnx_arg_int(call, 1) : 1;
    if (size < 1)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "a piece cannot have the size %" PRId64, size);
    if (whole < 0)
        tl_onnx_refuse(
            call, TL_ERR_UNSUPPORTED,
            "the number of pieces depends on a symbolic dimension: fix that dimension first");
    int64_t count = whole / size + (whole % size != 0);
    check_length(call, count);
    tl_extent *sizes = TL_NEW(call->arena, tl_extent, count);
    for (int64_t k = 0; k < count; k++)
        sizes[k] = tl_min64(size, whole - k * size);
    return (tl_shape){sizes, (int)count};
}

static tl_tensor *split_to_sequence(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    if (call->reads_unrounded) /* the pieces keep their declared type */
        return NULL;
    tl_tensor *x = tl_onnx_arg(call, 0), *start = tl_int(cx, 0);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(x));
    bool keeps_axis = tl_onnx_attr_int(call, "keepdims", 1) || tl_onnx_has_arg(call, 1);
    tl_shape sizes = piece_sizes(call, tl_dim(cx, x, axis));
    tl_onnx_sequence *sequence = give_sequence(call, tl_dtype_of(x), sizes.count);
    for (int k = 0; k < sizes.count; k++) {
        tl_tensor *piece = tl_onnx_shifted(cx, x, axis, start, sizes.at[k]);
        sequence->items[k] = TL_NEW(call->arena, tl_onnx_slot, 1);
        tl_onnx_store(call, sequence->items[k], keeps_axis ? piece : tl_squeeze(cx, piece, axis));
        start = tl_add(cx, start, tl_extent_value(cx, sizes.at[k]));
    }
    tl_assume_equal(cx, "the pieces together, and the axis", tl_as_extent(cx, start),
                    tl_dim(cx, x, axis));
    return NULL;
}

static tl_tensor *concat_from_sequence(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    const tl_onnx_sequence *sequence = sequence_arg(call);
    bool stacks = tl_onnx_attr_int(call, "new_axis", 0);
    tl_onnx_require_attr(call, "axis");
    if (!sequence->count)
        tl_onnx_refuse(call, TL_ERR_SHAPE, "the sequence is empty");
    tl_tensor **pieces = TL_NEW(call->arena, tl_tensor *, sequence->count);
    for (int k = 0; k < sequence->count; k++)
        pieces[k] = tl_onnx_slot_tensor(call->importer, cx, sequence->items[k], NULL);
    int axis = tl_onnx_axis(call, tl_onnx_attr_int(call, "axis", 0), tl_rank(pieces[0]) + stacks);
    for (int k = 0; stacks && k < sequence->count; k++)
        pieces[k] = tl_unsqueeze(cx, pieces[k], axis);
    return tl_concat(cx, (tl_list){pieces, sequence->count}, axis);
}

static tl_tensor *optional(tl_onnx_call *call)
{
    tl_onnx_ignore_attr(call, "type");
    give(call,
         tl_onnx_has_arg(call, 0) ? *tl_onnx_slot_arg(call, 0) : (tl_onnx_slot){.is_none = true});
    return NULL;
}

static tl_tensor *optional_has_element(tl_onnx_call *call)
{
    bool has = tl_onnx_has_arg(call, 0) && !tl_onnx_slot_arg(call, 0)->is_none;
    return tl_cast(call->cx, tl_int(call->cx, has), TL_BOOL);
}

static tl_tensor *optional_get_element(tl_onnx_call *call)
{
    if (tl_onnx_slot_arg(call, 0)->is_none)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "the optional is empty");
    tl_onnx_forward(call, 0, 0);
    return NULL;
}

const tl_onnx_rule tl_onnx_sequence_rules[] = {
    {"ConcatFromSequence", .build = concat_from_sequence},
    {"Optional", .build = optional},
    {"OptionalGetElement", .build = optional_get_element},
    {"OptionalHasElement", optional_has_element, .unread = TL_ARG(0)},
    {"SequenceAt", sequence_at, .known = TL_ARG(1)},
    {"SequenceConstruct", .build = sequence_construct},
    {"SequenceEmpty", .build = sequence_empty},
    {"SequenceErase", sequence_erase, .known = TL_ARG(1)},
    {"SequenceInsert", sequence_insert, .known = TL_ARG(2)},
    {"SequenceLength", sequence_length, .unread = TL_ARG(0)},
    {"SplitToSequence", split_to_sequence, .known = TL_ARG(1)},
    {0},
};
