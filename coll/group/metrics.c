/* Fills the latency histograms, and adds up the metrics of groups by their labels. */
#include "coll/group/metrics.h"

void metrics_add_latency(struct world *world, struct kind_metrics *kind, int64_t ns, uint64_t count)
{
	int bucket = ns <= MICROSECOND ? 0 : 64 - __builtin_clzll((uint64_t)(ns - 1) / MICROSECOND);

	kind->latency[MIN(bucket, TUTTI_LATENCY_BUCKETS - 1)] += count;
	kind->elapsed_ns += ns * (int64_t)count;
	world->journal.elapsed_ns += ns * (int64_t)count;
}

void metrics_add(tutti_metrics *sum, tutti_group *group, tutti_kind which)
{
	struct kind_metrics *kind = &group->metrics[which];
	uint64_t fastest = kind->ended;

	if (!kind->ended)
		return;
	/* No later sample can stand for these now, so the last one does. */
	metrics_add_latency(group->world, kind, kind->sample_ns, kind->untimed);
	kind->untimed = 0;
	sum->ended += kind->ended;
	sum->failed += kind->failed;
	sum->bytes += kind->bytes;
	sum->elapsed_ns += kind->elapsed_ns;
	for (int bucket = 1; bucket < TUTTI_LATENCY_BUCKETS; bucket++) {
		sum->latency[bucket] += kind->latency[bucket];
		fastest -= kind->latency[bucket];
	}
	sum->latency[0] += fastest;
}

static struct series *series_find(struct metrics *metrics, const char *label)
{
	struct series **at = &metrics->first;

	while (*at && strcmp((*at)->label, label) != 0)
		at = &(*at)->next;
	if (!*at && metrics->count < SERIES_MAX && (*at = memory_zalloc(1, sizeof(**at)))) {
		memcpy((*at)->label, label, sizeof((*at)->label));
		metrics->count++;
	}
	return *at ? *at : &metrics->other;
}

static struct series *series_of(tutti_group *group)
{
	if (!group->series)
		group->series = series_find(&group->world->metrics, group->label);
	return group->series;
}

static void add_group(tutti_metrics sums[KINDS], tutti_group *group)
{
	for (int kind = 0; kind < KINDS; kind++)
		metrics_add(&sums[kind], group, kind);
}

void metrics_collect(struct world *world)
{
	struct metrics *metrics = &world->metrics;

	memcpy(metrics->other.all, metrics->other.released, sizeof(metrics->other.all));
	for (struct series *series = metrics->first; series; series = series->next)
		memcpy(series->all, series->released, sizeof(series->all));
	LIST_EACH(at, &world->groups) {
		tutti_group *group = OWNER(at, tutti_group, link);

		add_group(series_of(group)->all, group);
	}
}

void metrics_retire(tutti_group *group)
{
	if (group->world->state == WORLD_OPEN)
		add_group(series_of(group)->released, group);
}

void metrics_free(struct metrics *metrics)
{
	for (struct series *series; (series = metrics->first);) {
		metrics->first = series->next;
		memory_free(series);
	}
}
