/* One rank's share of the model in one group: some attention heads, some columns of each MLP, and
 * some of the vocabulary. A new group gets new shards, whose caches are empty. */
#ifndef SHARD_H
#define SHARD_H

#include "model.h"
#include "step.h"

#include <tutti/tutti.h>

struct shard *shard_new(const struct model *model, tutti_group *group);
void shard_free(struct shard *shard);

/* Runs a step together with the other ranks, and on success fills in a choice for each row that has
 * `is_last`. Even an empty step succeeds only if every rank takes part. */
tutti_status shard_run(struct shard *shard, const struct step *step,
		       struct choice choices[ROWS_MAX]);

#endif
