/* The stand-in driver's graphs, and the rules of capture that it enforces. */
#include "harness.h"

static CUstream capturing(unsigned flags, CUstreamCaptureMode mode)
{
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, flags));
    assert_cuda(cuStreamBeginCapture(stream, mode));
    return stream;
}

static unsigned word_at(CUdeviceptr address)
{
    unsigned word;
    assert_cuda(cuMemcpyDtoH(&word, address, sizeof word));
    return word;
}

static CUgraph fill_graph(CUdeviceptr address, unsigned value, int times)
{
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < times; i++)
        assert_cuda(cuMemsetD32Async(address, value, 1, stream));
    CUgraph graph;
    assert_cuda(cuStreamEndCapture(stream, &graph));
    return graph;
}

/* The last of two nodes that write 1 and then 2. */
static CUgraphNode write_twice(CUdeviceptr address, size_t edges, CUgraphExec *executable)
{
    CUgraph graph;
    CUgraphNode first, second;
    assert_cuda(cuGraphCreate(&graph, 0));
    assert_cuda(cuGraphAddChildGraphNode(&first, graph, NULL, 0, fill_graph(address, 1, 1)));
    assert_cuda(cuGraphAddChildGraphNode(&second, graph, &first, edges, fill_graph(address, 2, 1)));
    assert_cuda(cuGraphInstantiate(executable, graph, 0));
    return second;
}

static void a_missing_edge_shows(void **state)
{
    (void)state;
    CUdeviceptr word = allocate(4);
    for (size_t edges = 0; edges < 2; edges++) {
        CUgraphExec executable;
        write_twice(word, edges, &executable);
        assert_cuda(cuGraphLaunch(executable, NULL));
        assert_int_equal(word_at(word), edges ? 2 : 1);
    }
}

static void an_update_keeps_the_shape_and_spares_queued_launches(void **state)
{
    (void)state;
    CUdeviceptr word = allocate(4);
    CUgraphExec executable;
    CUgraphNode node = write_twice(word, 1, &executable);
    assert_cuda(cuGraphLaunch(executable, NULL));
    assert_int_equal(cuGraphExecChildGraphNodeSetParams(executable, node, fill_graph(word, 3, 2)),
                     CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuGraphNodeSetEnabled(executable, node, 0), CUDA_ERROR_INVALID_VALUE);
    assert_cuda(cuGraphExecChildGraphNodeSetParams(executable, node, fill_graph(word, 3, 1)));
    assert_int_equal(word_at(word), 2);
    assert_cuda(cuGraphLaunch(executable, NULL));
    assert_int_equal(word_at(word), 3);
}

static void expect_ruined(CUstream stream, CUresult got, CUresult expected)
{
    CUgraph graph;
    assert_int_equal(got, expected);
    assert_int_equal(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    assert_null(graph);
    assert_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void what_conflicts_with_a_capture_ruins_it(void **state)
{
    (void)state;
    const CUresult unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUdeviceptr word = allocate(4), more;
    CUgraphExec executable;
    write_twice(word, 1, &executable);
    CUevent event;
    assert_cuda(cuEventCreate(&event, 0));
    assert_cuda(cuEventRecord(event, NULL));
    assert_int_equal(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_GLOBAL), unsupported);

    CUstream s = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);
    start_listening();
    expect_ruined(s, cuMemAlloc(&more, 4), unsupported);
    expect_ruined(s, cuMemFree(word), unsupported);
    expect_ruined(s, cuEventSynchronize(event), unsupported);
    expect_ruined(s, cuStreamSynchronize(s), unsupported);
    expect_ruined(s, cuCtxSynchronize(), unsupported);
    expect_ruined(s, cuGraphLaunch(executable, s), unsupported);
    expect_ruined(s, cuStreamWaitEvent(s, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    expect_ruined(s, cuMemsetD32(word, 0, 1), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    assert_mentions(stop_listening(), "a capture is ruined by cuStreamSynchronize");

    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    assert_cuda(cuThreadExchangeStreamCaptureMode(&mode));
    assert_cuda(cuMemAlloc(&more, 4));
    assert_cuda(cuThreadExchangeStreamCaptureMode(&mode));

    CUstream fork;
    CUgraph graph;
    assert_cuda(cuStreamCreate(&fork, CU_STREAM_NON_BLOCKING));
    assert_cuda(cuEventRecord(event, s));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT);
    assert_cuda(cuStreamWaitEvent(fork, event, 0));
    assert_cuda(cuMemsetD32Async(word, 0, 1, fork));
    assert_int_equal(cuStreamEndCapture(s, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        GPU_TEST(a_missing_edge_shows),
        GPU_TEST(an_update_keeps_the_shape_and_spares_queued_launches),
        GPU_TEST(what_conflicts_with_a_capture_ruins_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
