/* A transformer layer, sharded across MPI ranks and checked against the whole.
 *
 *     mpirun -np 4 sharded_transformer
 *
 * Each rank has some of the attention's heads and some of the MLP's hidden units, so each of the
 * two halves ends in a sum over the ranks. Between them, where the work is by token, each rank
 * takes some of the tokens. */
#include <math.h>

#include <tenlo/mpi.h>

#include "lesson.h"

enum { TOKENS = 24, HEADS = 4, DEPTH = 16, WIDTH = HEADS * DEPTH, HIDDEN = 4 * WIDTH };

typedef struct shard {
    tl_context *cx;
    int rank, ranks;
} shard;

/* This rank's piece of a matrix, cut on an axis. A real host would load only that piece. */
static tl_tensor *weights(shard s, uint32_t seed, int rows, int columns, int axis)
{
    float *data = random_floats((size_t)rows * columns, seed);
    tl_tensor *whole = tl_constant(s.cx, NULL, TL_F32, TL_SHAPE(rows, columns), data);
    free(data);
    tl_tensor *piece = tl_chunk(s.cx, whole, axis, s.ranks, s.rank);
    return tl_mul(s.cx, piece, tl_float(s.cx, 2 / sqrt(rows)));
}

static tl_tensor *heads(shard s, tl_tensor *x, uint32_t seed)
{
    tl_tensor *projected = tl_matmul(s.cx, x, weights(s, seed, WIDTH, WIDTH, 1));
    return tl_transpose(s.cx, tl_reshape(s.cx, projected, TL_SHAPE(TOKENS, -1, DEPTH)), 0, 1);
}

/* This and the next give one rank's term of their result. */
static tl_tensor *attention(shard s, tl_tensor *x)
{
    tl_context *cx = s.cx;
    tl_tensor *q = heads(s, x, 1), *k = heads(s, x, 2), *v = heads(s, x, 3);
    tl_tensor *scores = tl_matmul(cx, q, tl_transpose(cx, k, 1, 2));
    scores = tl_mul(cx, scores, tl_float(cx, 1 / sqrt(DEPTH)));
    tl_tensor *mixed = tl_matmul(cx, tl_softmax(cx, scores, -1), v);
    mixed = tl_flatten(cx, tl_transpose(cx, mixed, 0, 1), 1, 2);
    return tl_matmul(cx, mixed, weights(s, 4, WIDTH, WIDTH, 0));
}

static tl_tensor *mlp(shard s, tl_tensor *x)
{
    tl_tensor *hidden = tl_gelu(s.cx, tl_matmul(s.cx, x, weights(s, 5, WIDTH, HIDDEN, 1)));
    return tl_matmul(s.cx, hidden, weights(s, 6, HIDDEN, WIDTH, 0));
}

static tl_tensor *normalised(shard s, tl_tensor *x)
{
    return tl_layer_norm(s.cx, x, -1, NULL, NULL, 1e-5);
}

static tl_tensor *whole_layer(shard s, tl_tensor *x)
{
    x = normalised(s, tl_add(s.cx, x, attention(s, x)));
    return normalised(s, tl_add(s.cx, x, mlp(s, x)));
}

static tl_tensor *sharded_layer(shard s, tl_tensor *x)
{
    tl_context *cx = s.cx;
    tl_tensor *attended = tl_reduce_scatter(cx, attention(s, x), 0, s.ranks);
    tl_tensor *own_tokens =
        normalised(s, tl_add(cx, tl_chunk(cx, x, 0, s.ranks, s.rank), attended));
    x = tl_all_gather(cx, own_tokens, 0, s.ranks);
    return normalised(s, tl_add(cx, x, tl_all_reduce(cx, mlp(s, x))));
}

static void run(tl_tensor *(*layer)(shard, tl_tensor *), shard s, tl_communicator *communicator,
                const float *x, float *y)
{
    s.cx = tl_context_create();
    tl_output(s.cx, "y", layer(s, tl_input(s.cx, "x", TL_F32, TL_SHAPE(TOKENS, WIDTH))));
    tl_program *program;
    or_exit(tl_compile(s.cx, TL_OPTIONS(.device = best_device(), .threads = 1), &program));
    tl_context_free(s.cx);
    or_exit(tl_run_with(program, (const void *[]){x}, (void *[]){y},
                        TL_RUN_OPTIONS(.communicator = communicator)));
    tl_program_free(program);
}

static bool matches_the_whole(const tl_transport *mpi)
{
    tl_communicator *communicator;
    or_exit(tl_communicator_create(mpi, NULL, &communicator));
    static float expected[TOKENS * WIDTH], found[TOKENS * WIDTH];
    float *x = random_floats((size_t)TOKENS * WIDTH, 7);
    run(whole_layer, (shard){.ranks = 1}, NULL, x, expected);
    run(sharded_layer, (shard){.rank = mpi->rank, .ranks = mpi->ranks}, communicator, x, found);
    free(x);
    tl_communicator_free(communicator);

    int wrong = 0;
    for (int i = 0; i < TOKENS * WIDTH; i++)
        wrong += !(fabsf(found[i] - expected[i]) < 1e-4f);
    printf("rank %d of %d: %d of %d results differ from the unsharded layer's\n", mpi->rank,
           mpi->ranks, wrong, TOKENS * WIDTH);
    return !wrong;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    tl_transport mpi = tl_mpi_transport(MPI_COMM_WORLD);
    bool divides = HEADS % mpi.ranks == 0;
    if (!divides)
        fprintf(stderr, "error: %d heads do not divide among %d ranks\n", HEADS, mpi.ranks);
    bool ok = divides && matches_the_whole(&mpi);
    MPI_Finalize();
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
