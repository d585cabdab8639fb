/* A host of a library whose one output is the `count` numbers that follow `count`. */
#include "model.h"

#include <stddef.h>
#include <string.h>

typedef struct host {
    int64_t numbers[8], length;
    int patience;
} host;

static void *allocate(void *state, int output, const model_port *port)
{
    host *h = state;
    h->length = port->dims[0];
    return output == 0 && port->bytes <= sizeof h->numbers ? h->numbers : NULL;
}

static int should_stop(void *state)
{
    return --((host *)state)->patience < 0;
}

static int run(host *h, int64_t count)
{
    *h = (host){.patience = 100};
    return model_run_hooked((const void *[]){&count}, (void *[]){NULL}, NULL, NULL,
                            &(model_hooks){allocate, should_stop, h});
}

int main(void)
{
    host h;
    if (run(&h, 3) != 0 || h.length != 3 || h.numbers[0] != 4 || h.numbers[2] != 6)
        return 1;
    if (run(&h, 9) == 0 || h.length != 9)
        return 2;
    return run(&h, 1000) != 0 && strstr(model_error(), "stop") ? 0 : 3;
}
