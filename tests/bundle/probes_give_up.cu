/* Under TL_SELF_TEST, a wait for a phase that never ends returns. */

extern "C" __global__ void __launch_bounds__(1) give_up(const unsigned *in, unsigned *out, int)
{
    TL_SHARED_MEMORY(shared);
    tl_barrier_init(shared, 1);
    tl_barrier_wait(shared, 0);
    *out = *in;
}
