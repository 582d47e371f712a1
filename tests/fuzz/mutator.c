/* Changes an input one move at a time. libFuzzer's own changes shift bytes, which mostly turns all
 * the later moves into noise. */
#include "runtime/base/span.h"
#include "tests/fuzz/input.h"

#include <stdlib.h>

enum {
	HEAD_BYTES = 96 /* of a move's bytes: a header, and the first fields behind it */
};

enum change {
	CHANGE_HEAD,
	CHANGE_HEAD_TOO, /* twice as likely as the others */
	CHANGE_MOVE,
	CHANGE_REPEAT,
	CHANGE_DROP,
	CHANGE_INTERRUPT,
	CHANGE_ANYTHING,
	CHANGES,
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* A move with its bytes, or an empty span at the start if there is none. */
static struct span pick_move(uint8_t *data, size_t size, unsigned *seed)
{
	struct input input = {.rest = data, .left = size};
	struct span picked = span_of(data, 0);

	for (int seen = 1; next_move(&input); seen++)
		if (rand_r(seed) % seen == 0)
			picked = span_of(input.bytes - sizeof(struct move),
					 sizeof(struct move) + input.move.size);
	return picked;
}

static size_t insert(uint8_t *data, size_t size, struct span after, struct span move)
{
	char *at = after.data + after.size;
	size_t shift = move.data >= at && move.data < (char *)data + size ? move.size : 0;

	memmove(at + move.size, at, size - (size_t)(at - (char *)data));
	memmove(at, move.data + shift, move.size);
	return size + move.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
	struct span move = pick_move(data, size, &seed), other = pick_move(data, size, &seed);
	struct move fresh = {rand_r(&seed) % ACTIONS, rand_r(&seed), .number = rand_r(&seed) % 16};
	enum change change = move.size ? rand_r(&seed) % CHANGES : CHANGE_ANYTHING;
	size_t head = MIN(move.size - sizeof(fresh), HEAD_BYTES);
	bool fits = size + move.size <= capacity;

	if (change <= CHANGE_HEAD_TOO && head) {
		LLVMFuzzerMutate((uint8_t *)move.data + sizeof(fresh), head, head);
	} else if (change <= CHANGE_MOVE) {
		LLVMFuzzerMutate((uint8_t *)move.data, sizeof(fresh), sizeof(fresh));
	} else if (change == CHANGE_REPEAT && fits) {
		return insert(data, size, other, move);
	} else if (change == CHANGE_INTERRUPT && fits) {
		return insert(data, size, other, span_of(&fresh, sizeof(fresh)));
	} else if (change == CHANGE_DROP) {
		size -= move.size;
		memmove(move.data, move.data + move.size,
			size - (size_t)(move.data - (char *)data));
	} else {
		return LLVMFuzzerMutate(data, size, capacity);
	}
	return size;
}
