/* A program with fixed sizes, one thread and little memory needs no frame, and so nothing atomic.
 * The arguments of all its launches lie in one array of slots on the stack, and all that does not
 * depend on the host's pointers is worked out beforehand. */
#include "runtime/cpu/direct.h"

#include "runtime/cpu/float_mode.h"
#include "runtime/memory.h"
#include "support/vec.h"

#include <stdalign.h>

enum {
    MOST_OUTPUTS = 8, /* each is compared with every other port */
    MOST_CHECKS = 16,
    STACK_BYTES = 4096,
    SLOTS_PER_LINE = TL_CACHE_LINE / sizeof(void *),
    ARGUMENT_SLOTS = STACK_BYTES / sizeof(void *), /* a call fills only the lines in use */
    WORKSPACE_SLOT = ARGUMENT_SLOTS,
    FAULTS_SLOT,
    UNUSED_SLOT /* takes the ports that no launch does */
};

typedef struct line {
    void *slots[SLOTS_PER_LINE];
} line;

/* A port that is not empty. */
typedef struct port {
    int which, slot;
    uintptr_t misalignment, last_byte;
} port;

/* A slot that holds another's pointer plus an offset. */
typedef struct derived {
    int slot, from;
    size_t offset;
} derived;

typedef struct step {
    tl_cpu_kernel *function;
    int64_t tasks;
    int first_slot;
} step;

struct tl_direct {
    TL_VEC(port) inputs, outputs;
    TL_VEC(derived) derived;
    TL_VEC(step) steps;
    int slot_count;
    line constants[ARGUMENT_SLOTS / SLOTS_PER_LINE]; /* the other slots are NULL */
};

/* ---- Preparing ---- */

static bool qualifies(const tl_program *program)
{
    const tl_plan *plan = &program->plan;
    int64_t arguments = 0;
    for (int i = plan->setup_count; i < plan->launch_count; i++) {
        arguments += plan->launches[i].argument_count;
        if (plan->launches[i].has_offset)
            return false;
    }
    for (int i = 0; i < plan->output_count; i++)
        if (plan->outputs[i].is_in_place)
            return false;
    return plan->device == TL_DEVICE_CPU && !plan->flow.step_count && program->sizes &&
           !program->runs_on_pool && !plan->collective_count &&
           plan->output_count <= MOST_OUTPUTS && plan->check_count <= MOST_CHECKS &&
           arguments <= ARGUMENT_SLOTS && program->scratch_bytes <= STACK_BYTES &&
           program->sizes[plan->workspace_bytes] <= STACK_BYTES;
}

static void add_ports(tl_program *program, struct tl_direct *d)
{
    int inputs = program->plan.input_count;
    for (int i = 0; i < inputs + program->plan.output_count; i++) {
        const tl_plan_port *facts = tl_port_facts(&program->plan, i);
        port row = {i < inputs ? i : i - inputs, UNUSED_SLOT,
                    tl_port_alignment(&program->plan, i) - 1,
                    (uintptr_t)program->sizes[facts->bytes] - 1};
        if (program->sizes[facts->bytes])
            TL_PUSH(&program->arena, i < inputs ? &d->inputs : &d->outputs, row);
    }
}

static void add_argument(tl_program *program, struct tl_direct *d, tl_plan_argument argument)
{
    int slot = d->slot_count++;
    if (argument.home == TL_HOME_CONSTANT) {
        d->constants[slot / SLOTS_PER_LINE].slots[slot % SLOTS_PER_LINE] =
            program->constants[argument.which];
        return;
    }
    if (argument.home == TL_HOME_WORKSPACE) {
        size_t offset = (size_t)program->sizes[argument.which];
        TL_PUSH(&program->arena, &d->derived, (derived){slot, WORKSPACE_SLOT, offset});
        return;
    }
    if (argument.home == TL_HOME_FAULT) {
        size_t offset = (size_t)argument.which * sizeof(tl_fault);
        TL_PUSH(&program->arena, &d->derived, (derived){slot, FAULTS_SLOT, offset});
        return;
    }
    __typeof__(d->inputs) ports = argument.home == TL_HOME_INPUT ? d->inputs : d->outputs;
    for (int i = 0; i < ports.count; i++) {
        if (ports.at[i].which != argument.which)
            continue;
        if (ports.at[i].slot == UNUSED_SLOT)
            ports.at[i].slot = slot;
        else
            TL_PUSH(&program->arena, &d->derived, (derived){slot, ports.at[i].slot, 0});
    }
}

void tl_direct_prepare(tl_program *program)
{
    const tl_plan *plan = &program->plan;
    if (!qualifies(program))
        return;
    struct tl_direct *d = TL_NEW(&program->arena, struct tl_direct, 1);
    add_ports(program, d);
    for (int i = plan->setup_count; i < plan->launch_count; i++) {
        const tl_plan_launch *launch = &plan->launches[i];
        step row = {plan->kernels[launch->kernel].function, program->sizes[launch->tasks],
                    d->slot_count};
        if (row.tasks <= 0)
            continue;
        TL_PUSH(&program->arena, &d->steps, row);
        for (int k = 0; k < launch->argument_count; k++)
            add_argument(program, d, launch->arguments[k]);
    }
    if (d->outputs.count && d->steps.count)
        program->direct = d;
}

/* ---- Running ---- */

static inline bool is_usable(const void *pointer, const port *p)
{
    return pointer && !((uintptr_t)pointer & p->misalignment);
}

/* The difference wraps if a lies wholly before b. */
static inline bool overlap(const void *a, const port *of_a, const void *b, const port *of_b)
{
    return (uintptr_t)a + of_a->last_byte - (uintptr_t)b <= of_a->last_byte + of_b->last_byte;
}

static inline bool take_ports(const struct tl_direct *d, const void *const *inputs,
                              void *const *outputs, void **slots)
{
    const port *first_out = d->outputs.at, *out = first_out, *first_in = d->inputs.at;
    int input_count = d->inputs.count, output_count = d->outputs.count;
    do {
        void *written = outputs[out->which];
        if (!is_usable(written, out))
            return false;
        slots[out->slot] = written;
        for (const port *other = first_out; other < out; other++)
            if (overlap(outputs[other->which], other, written, out))
                return false;
        for (int i = 0; i < input_count; i++) {
            const port *in = &first_in[i];
            const void *read = inputs[in->which];
            if (!is_usable(read, in) || overlap(read, in, written, out))
                return false;
            slots[in->slot] = (void *)read;
        }
    } while (++out < first_out + output_count);
    return true;
}

tl_status tl_direct_run(const tl_program *program, const void *const *inputs, void *const *outputs)
{
    const struct tl_direct *d = program->direct;
    alignas(TL_CACHE_LINE) char workspace[STACK_BYTES], scratch[STACK_BYTES];
    union {
        line lines[ARGUMENT_SLOTS / SLOTS_PER_LINE];
        void *slots[UNUSED_SLOT + 1];
    } all;
    all.lines[0] = d->constants[0];
    for (int i = 1; i * SLOTS_PER_LINE < d->slot_count; i++)
        all.lines[i] = d->constants[i];
    if (!inputs || !outputs || !take_ports(d, inputs, outputs, all.slots))
        return tl_run_in_frame(program, inputs, outputs); /* which finds the words */

    tl_fault faults[MOST_CHECKS];
    all.slots[WORKSPACE_SLOT] = workspace;
    all.slots[FAULTS_SLOT] = faults;
    for (int i = 0; i < d->derived.count; i++) {
        derived row = d->derived.at[i];
        all.slots[row.slot] = (char *)all.slots[row.from] + row.offset;
    }
    const step *next = d->steps.at, *end = next + d->steps.count;
    uint64_t hosts_mode = tl_use_default_float_mode();
    do
        next->function(all.slots + next->first_slot, NULL, 0, next->tasks, scratch);
    while (++next < end);
    tl_restore_float_mode(hosts_mode);
    return program->plan.check_count ? tl_faults_status(&program->plan, faults) : TL_OK;
}
