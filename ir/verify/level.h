/* The forms that a program takes on its way down. */
#ifndef TL_IR_VERIFY_LEVEL_H
#define TL_IR_VERIFY_LEVEL_H

typedef enum tl_level {
    TL_LEVEL_GRAPH,   /* ops and expressions */
    TL_LEVEL_EXPR,    /* expressions over INPUTs, CONSTANTs and closed COMPUTEs */
    TL_LEVEL_FUSED,   /* one COMPUTE over BUFFERs, whose inner COMPUTEs are tiles */
    TL_LEVEL_NESTS,   /* NESTs over BUFFERs */
    TL_LEVEL_LOOPS,   /* a KERNEL, which may still have vector loops */
    TL_LEVEL_FINISHED /* a KERNEL as ir/loop/loop.h promises it to back ends */
} tl_level;

#endif
