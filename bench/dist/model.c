/* The latency-bandwidth model of an all-reduce, added to measured compute. Each rank keeps its m,
 * as it does when tenlo-dist is run on more of them. */
#include <math.h>

#include "bench/dist/dist.h"

/* Either way a rank sends its data twice, less its own piece. A ring does that in 2 (p - 1)
 * messages, and recursive halving and doubling in 2 log2(p). */
static dist_prediction predict(const dist_options *o, double compute, int ranks)
{
    size_t size = tl_dtype_size(o->dtype);
    if (o->device == TL_DEVICE_CPU && size < sizeof(float))
        size = sizeof(float);
    double bytes = (double)size * o->n * o->k;
    double transfer = 2.0 * (ranks - 1) / ranks * bytes / (o->link_bandwidth * 1e6);
    double latency = o->link_latency * 1e-3;
    return (dist_prediction){ranks, compute + o->layers * (transfer + 2 * (ranks - 1) * latency),
                             compute + o->layers * (transfer + 2 * ceil(log2(ranks)) * latency)};
}

int dist_predict(const dist_options *o, double compute, dist_prediction *predictions)
{
    int count = 0;
    for (int ranks = 1; ranks < o->planned_ranks; ranks *= 2)
        predictions[count++] = predict(o, compute, ranks);
    predictions[count++] = predict(o, compute, o->planned_ranks);
    return count;
}
