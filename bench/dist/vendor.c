#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bench/baselines/blas.h"
#include "bench/baselines/cublaslt.h"
#include "bench/dist/dist.h"

enum { PRODUCTS = 2 };

static const double batch_seconds = 0.01;

typedef struct dist_vendor {
    char name[256];
    bench_layer products[PRODUCTS];
    void *openblas;
    bench_lt *lt;
    bench_lt_plan *plans[PRODUCTS];
} vendor;

static bool open_openblas(vendor *v, const dist_options *o)
{
    v->openblas =
        bench_openblas.open(&(bench_settings){.dtype = o->dtype}, v->name, sizeof v->name);
    if (v->openblas)
        bench_openblas.set_threads(v->openblas, o->threads);
    return v->openblas;
}

static bool open_cublaslt(vendor *v)
{
    v->lt = bench_lt_open(NULL, v->name, sizeof v->name);
    v->name[strcspn(v->name, ",")] = '\0'; /* it goes on to say that it is tuned */
    bool ok = v->lt;
    for (int i = 0; ok && i < PRODUCTS; i++) {
        v->plans[i] = bench_lt_prepare(v->lt, &v->products[i]);
        ok = v->plans[i];
    }
    return ok;
}

bool dist_vendor_open(dist_layer *l)
{
    const dist_options *o = l->options;
    vendor *v = l->vendor = tool_alloc(1, sizeof *v);
    bench_product first = {o->dtype,    false,       {o->n, o->k, o->m, BENCH_NN},
                           l->a.memory, l->b.memory, l->d};
    bench_product second = {o->dtype, false,       {o->n, o->m, o->k, BENCH_NN},
                            l->d,     l->e.memory, l->partial};
    v->products[0] = (bench_layer){first, 1, o->alpha, .beta = o->beta, .addend = l->c.memory};
    v->products[1] = (bench_layer){second, 1, o->alpha, .beta = o->beta, .addend = l->f.memory};
    return o->device == TL_DEVICE_CUDA ? open_cublaslt(v) : open_openblas(v, o);
}

typedef struct entry {
    double seconds;
    int64_t algorithm;
} entry;

/* The algorithms are dealt to the ranks in turn. */
static void tune_product(dist_layer *l, bench_lt_plan *plan)
{
    const tl_transport *ranks = l->ranks;
    entry best = {INFINITY, 0};
    for (int i = ranks->rank; i < bench_lt_algorithm_count(plan); i += ranks->ranks) {
        entry tried = {bench_lt_time(plan, i, batch_seconds), i};
        best = tried.seconds < best.seconds ? tried : best;
        l->candidates++;
    }
    entry *all = dist_gather(ranks, &best, sizeof best);
    best = all[0];
    for (int rank = 1; rank < ranks->ranks; rank++)
        best = all[rank].seconds < best.seconds ? all[rank] : best;
    free(all);
    bench_lt_choose(plan,
                    best.algorithm < bench_lt_algorithm_count(plan) ? (int)best.algorithm : 0);
}

void dist_vendor_tune(dist_layer *l)
{
    for (int i = 0; l->vendor->lt && i < PRODUCTS; i++)
        tune_product(l, l->vendor->plans[i]);
}

/* BLAS adds to its result, so that starts as a copy of the addend. */
static void multiply_on_cpu(const vendor *v, const bench_layer *layer)
{
    const bench_product *p = &layer->product;
    if (layer->beta != 0)
        memcpy(p->c, layer->addend,
               (size_t)p->shape.m * (size_t)p->shape.n * tl_dtype_size(p->dtype));
    bench_openblas_gemm(v->openblas, p, layer->alpha, layer->beta);
}

bool dist_vendor_queue(const dist_layer *l)
{
    const vendor *v = l->vendor;
    for (int i = 0; i < PRODUCTS; i++) {
        if (v->openblas)
            multiply_on_cpu(v, &v->products[i]);
        else if (!bench_lt_queue(v->plans[i], l->run.stream))
            return false;
    }
    return true;
}

const char *dist_vendor_name(const vendor *v)
{
    return v->name;
}

void dist_vendor_close(vendor *v)
{
    if (!v)
        return;
    if (v->openblas)
        bench_openblas.close(v->openblas);
    for (int i = 0; i < PRODUCTS; i++)
        free(v->plans[i]);
    bench_lt_close(v->lt);
    free(v);
}
