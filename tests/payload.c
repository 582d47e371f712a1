/* An element is a rank's weight times a number made from its place, so a sum has a closed form. */
#include "tests/payload.h"

#include <stdlib.h>

static uint32_t weight_of_one(int rank)
{
	uint32_t mixed = (uint32_t)(rank + 3) * 0x9e3779b1U;

	return (mixed ^ mixed >> 15) | 1;
}

static uint32_t weight_of(int rank)
{
	uint32_t sum = 0;

	if (rank != SUM_OF_ALL)
		return weight_of_one(rank);
	for (int each = 0; each < job_size(); each++)
		sum += weight_of_one(each);
	return sum;
}

static uint32_t first_element(uint32_t weight, size_t salt)
{
	return weight * ((uint32_t)salt * 0x85ebca6bU + 1);
}

/* Checked element by element, these two loops would take most of a sanitized run. */
#define UNSANITIZED __attribute__((no_sanitize("address", "undefined")))

UNSANITIZED void payload_fill(uint32_t *data, size_t count, int rank, size_t salt)
{
	uint32_t weight = weight_of(rank), value = first_element(weight, salt);

	for (size_t i = 0; i < count; i++, value += weight)
		data[i] = value;
}

uint32_t *payload_new(size_t count, int rank, size_t salt)
{
	uint32_t *data = malloc(count ? count * sizeof(*data) : 1);

	CHECK(data);
	payload_fill(data, count, rank, salt);
	return data;
}

UNSANITIZED void check_payload(const uint32_t *data, size_t count, int rank, size_t salt,
			       const char *file, int line)
{
	uint32_t weight = weight_of(rank), value = first_element(weight, salt);

	for (size_t i = 0; i < count; i++, value += weight)
		if (data[i] != value)
			check_failed(file, line, "element %zu of %zu (salt %zu) is %#x, not %#x", i,
				     count, salt, data[i], value);
}

struct sum sum_start(tutti_group *group, size_t count, size_t salt, const tutti_options *options)
{
	uint32_t *data = payload_new(count, tutti_rank(group), salt);
	tutti_future *future =
		tutti_allreduce(group, data, data, count, TUTTI_U32, TUTTI_SUM, options);

	return (struct sum){future, data, count, salt};
}

void check_sum(struct sum sum, const char *file, int line)
{
	note_place(file, line);
	check_status(tutti_await(sum.future), TUTTI_OK, "the allreduce", file, line);
	check_payload(sum.data, sum.count, SUM_OF_ALL, sum.salt, file, line);
	free(sum.data);
}

void check_sum_fails(struct sum sum, tutti_status want, const char *part, const char *file,
		     int line)
{
	note_place(file, line);
	check_status(tutti_await(sum.future), want, "the allreduce", file, line);
	check_contains(tutti_last_error(), part, file, line);
	free(sum.data);
}

tutti_status sum_until_harmed(tutti_group *group, void (*harm)(void))
{
	uint32_t *data = payload_new(LARGE, this_rank(), 0);
	tutti_status status;

	do {
		tutti_future *sum =
			tutti_allreduce(group, data, data, LARGE, TUTTI_U32, TUTTI_SUM, NULL);

		tutti_wait(sum, 2);
		if (harm)
			harm();
		harm = NULL;
		status = tutti_await(sum);
	} while (status == TUTTI_OK);
	free(data);
	return status;
}
