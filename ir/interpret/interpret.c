/* Runs the bytecode of ir/interpret/code.h. */
#include "ir/interpret/interpret.h"

#include "ir/interpret/code.h"
#include "support/heap.h"

typedef struct tensor {
    const void *elements;
    void *owned; /* the same, if this run allocated them */
    int64_t count;
} tensor;

typedef struct machine {
    const tl_interpreter *program;
    const int64_t *symbols;
    tl_interpreter_peers peers;
    tensor *tensors;
    tl_bits *registers;
    void *destination; /* of the tensor that is being filled */
    int64_t written;
} machine;

/* -1 outside the tensor. */
static inline int64_t locate(const machine *vm, const tl_instruction *access)
{
    const int *axes = vm->program->lists + access->span.first;
    uint64_t offset = 0;
    for (int i = 0; i < access->span.count; i += 2) {
        int64_t index = (int64_t)vm->registers[axes[i]];
        int64_t extent = (int64_t)vm->registers[axes[i + 1]];
        if (index < 0 || index >= extent)
            return -1;
        offset = offset * (uint64_t)extent + (uint64_t)index;
    }
    return (int64_t)offset;
}

static void replace_element(const machine *vm, const tl_instruction *replace, tl_bits element)
{
    int64_t offset = locate(vm, replace);
    if (offset >= 0)
        tl_scalar_store(replace->type, vm->destination, offset, element);
}

static tl_bits read_element(const machine *vm, const tl_instruction *read)
{
    int64_t offset = locate(vm, read);
    if (offset < 0)
        return 0;
    const void *elements = vm->tensors[read->arg].elements;
    if (read->type != TL_F32)
        return tl_scalar_load(read->type, elements, offset);
    uint32_t bits;
    memcpy(&bits, (const char *)elements + offset * sizeof bits, sizeof bits);
    return bits;
}

static void run_loop(machine *vm, tl_span body, tl_bits *counter, int64_t extent);

static inline tl_bits execute(machine *vm, tl_bits *registers, const tl_instruction *in)
{
    tl_bits a = registers[in->operands[0]], b = registers[in->operands[1]];
    switch (in->action) {
    case TL_DO_SET: return (tl_bits)in->arg;
    case TL_DO_SYMBOL: return (tl_bits)vm->symbols[in->arg];
    case TL_DO_MOVE: return a;
    case TL_DO_SCALE_ADD: return a + (tl_bits)in->arg * b;
    case TL_DO_ACCUMULATE: return tl_bits_of_f64(tl_f64_of_bits(a) + tl_f32_of_bits(b));
    case TL_DO_READ: return read_element(vm, in);
    case TL_DO_WRITE: tl_scalar_store(in->type, vm->destination, vm->written++, a); return 0;
    case TL_DO_REPLACE: replace_element(vm, in, a); return 0;
    case TL_DO_LOOP: run_loop(vm, in->span, &registers[in->result], (int64_t)a); return 0;
    case TL_DO_ADD_F32: return tl_bits_of_f32(tl_f32_of_bits(a) + tl_f32_of_bits(b));
    case TL_DO_SUB_F32: return tl_bits_of_f32(tl_f32_of_bits(a) - tl_f32_of_bits(b));
    case TL_DO_MUL_F32: return tl_bits_of_f32(tl_f32_of_bits(a) * tl_f32_of_bits(b));
    case TL_DO_LESS_INDEX: return (int64_t)a < (int64_t)b;
    case TL_DO_AND: return a & b;
    case TL_DO_SELECT: return a ? b : registers[in->operands[2]];
    default:
        return tl_scalar_apply(in->op, in->type, in->operand_type,
                               (tl_bits[]){a, b, registers[in->operands[2]]});
    }
}

static void run_loop(machine *vm, tl_span body, tl_bits *counter, int64_t extent)
{
    const tl_instruction *first = vm->program->code + body.first, *end = first + body.count;
    tl_bits *registers = vm->registers;
    for (int64_t i = 0; i < extent; i++) {
        *counter = (tl_bits)i;
        for (const tl_instruction *in = first; in < end; in++)
            registers[in->result] = execute(vm, registers, in);
    }
}

static void run_once(machine *vm, tl_span code)
{
    run_loop(vm, code, &(tl_bits){0}, 1);
}

/* The number of elements, or INT64_MAX if it is larger still. */
static int64_t measure(machine *vm, const tl_recipe *recipe)
{
    run_once(vm, recipe->measure);
    int64_t count = 1;
    for (int i = 0; i < recipe->extents.count; i++) {
        int64_t extent = (int64_t)vm->registers[vm->program->lists[recipe->extents.first + i]];
        if (extent <= 0)
            return 0;
        if (__builtin_mul_overflow(count, extent, &count))
            count = INT64_MAX;
    }
    return count;
}

static tl_status compute(machine *vm, const tl_recipe *recipe, tensor *result, void *const *outputs)
{
    if (recipe->output < 0) {
        size_t element_bytes = (size_t)tl_type_bytes(recipe->type);
        if ((size_t)result->count < PTRDIFF_MAX / element_bytes)
            result->owned = tl_heap_alloc((size_t)result->count * element_bytes);
        if (!result->owned)
            return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate %lld %s elements",
                           (long long)result->count, tl_type_name(recipe->type));
    }
    vm->destination = result->owned ? result->owned : outputs[recipe->output];
    vm->written = 0;
    result->elements = vm->destination;
    if (recipe->op == TL_IR_COLLECTIVE && !vm->peers.run)
        return tl_fail(TL_ERR_INTERNAL, "a collective was interpreted without its peers");
    if (recipe->op == TL_IR_COLLECTIVE)
        return vm->peers.run(vm->peers.state, (int)recipe->where,
                             vm->tensors[recipe->source].elements, vm->destination);
    run_once(vm, recipe->fill);
    return TL_OK;
}

static tl_status evaluate_tensors(machine *vm, const void *const *inputs, void *const *outputs)
{
    const tl_recipe *recipes = vm->program->recipes;
    for (int i = 0; i < vm->program->tensor_count; i++) {
        const tl_recipe *recipe = &recipes[i];
        tensor *result = &vm->tensors[i];
        result->count = measure(vm, recipe);
        tl_status status = TL_OK;
        if (recipe->op == TL_IR_INPUT)
            result->elements = inputs[recipe->where];
        else if (recipe->op == TL_IR_CONSTANT)
            result->elements = vm->program->constants + recipe->where;
        else if (result->count)
            status = compute(vm, recipe, result, outputs);
        if (status)
            return status;
        for (int dead = recipe->first_dead; dead >= 0; dead = recipes[dead].next_dead) {
            tl_heap_free(vm->tensors[dead].owned);
            vm->tensors[dead] = (tensor){0};
        }
    }
    return TL_OK;
}

/* Fills the outputs that are inputs, constants or repeats of another output. */
static void copy_outputs(const machine *vm, void *const *outputs)
{
    for (int i = 0; i < vm->program->output_count; i++) {
        const tl_recipe *recipe = &vm->program->recipes[vm->program->outputs[i]];
        const tensor *source = &vm->tensors[vm->program->outputs[i]];
        if (source->elements == outputs[i])
            continue;
        for (int64_t at = 0; at < source->count; at++)
            tl_scalar_store(recipe->type, outputs[i], at,
                            tl_scalar_load(recipe->type, source->elements, at));
    }
}

tl_status tl_interpreter_run(const tl_interpreter *interpreter, const void *const *inputs,
                             void *const *outputs, const int64_t *symbols)
{
    return tl_interpreter_run_among(interpreter, inputs, outputs, symbols,
                                    (tl_interpreter_peers){0});
}

tl_status tl_interpreter_run_among(const tl_interpreter *interpreter, const void *const *inputs,
                                   void *const *outputs, const int64_t *symbols,
                                   tl_interpreter_peers peers)
{
    size_t register_bytes = (size_t)interpreter->register_count * sizeof(tl_bits);
    tl_bits *memory =
        tl_heap_zeroed(1, register_bytes + interpreter->tensor_count * sizeof(tensor));
    if (!memory)
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not start the interpreter");
    machine vm = {.program = interpreter,
                  .symbols = symbols,
                  .peers = peers,
                  .registers = memory,
                  .tensors = (tensor *)(memory + interpreter->register_count)};
    tl_status status = evaluate_tensors(&vm, inputs, outputs);
    if (status == TL_OK)
        copy_outputs(&vm, outputs);
    for (int i = 0; i < interpreter->tensor_count; i++)
        tl_heap_free(vm.tensors[i].owned);
    tl_heap_free(memory);
    return status;
}

void tl_interpreter_free(tl_interpreter *interpreter)
{
    tl_heap_free(interpreter);
}
