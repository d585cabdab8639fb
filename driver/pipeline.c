#include "driver/pipeline.h"

#include "ir/build.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "lowering/rules.h"

void tl_pipeline_run(tl_pipeline *p, tl_stage stage)
{
    tl_ir *ir = &p->cx->ir;
    p->graph = tl_context_graph(p->cx);
    tl_verify(ir, tl_ir_tuple(ir, p->graph.outputs), TL_LEVEL_GRAPH, "the front end");
    if (stage == TL_STAGE_GRAPH)
        return;
    p->graph = tl_lower_ops(p->cx, &p->graph);
    tl_verify(ir, tl_ir_tuple(ir, p->graph.outputs), TL_LEVEL_EXPR, "rules");
    if (stage > TL_STAGE_EXPR)
        tl_raise(&ir->arena, TL_ERR_UNSUPPORTED, "this build has only the reference device");
}

void tl_pipeline_print(tl_pipeline *p, tl_stage stage, tl_text *out)
{
    (void)stage;
    tl_print_graph(&p->cx->ir, out, &p->graph);
}
