/* Puts operations, ranks and failures into words. */
#ifndef COLL_RUN_DESCRIBE_H
#define COLL_RUN_DESCRIBE_H

#include "coll/op/op.h"

void describe_future(const tutti_future *future, struct error *text);
/* Starts a message: "allreduce #12 on group 'world'". */
void describe_op(const struct op *op, struct error *text);
/* What an operation that has `gates` waits for. */
const char *describe_gate(const struct op *op);
void describe_rank(const tutti_group *group, int world_rank, struct error *text);
void describe_failure(const struct op *op, struct error *error);
void describe_details(const struct call *call, struct details *details);
/* Lists the ranks that the message of describe_failure blames. */
void describe_culprits(const struct op *op, struct culprits *culprits);

#endif
