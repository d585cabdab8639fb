/* The cost model: how much work a value is, and how long tasks take. ir/target/costs.h has what
 * that work is compared with, and estimate.h the sizes. */
#ifndef TL_LOWERING_ANALYSIS_COST_H
#define TL_LOWERING_ANALYSIS_COST_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* Of exp and its kin, in simple instructions. */
enum { TL_MATH_COST = 16 };

/* Roughly the instructions in one op, apart from its sources. Moving data counts as none. */
int tl_op_cost(const tl_node *node);

/* The same for all the ops in a value, apart from the tensors that it reads. */
int tl_value_cost(tl_ir *ir, tl_node *value);

/* When the last worker is done with some equal tasks. */
double tl_finishing_time(double tasks, double time_of_each, int workers);

#endif
