/* A pairing heap: adding is O(1), and removing is O(log n) amortised. */
#include "runtime/loop/timers.h"

#include "runtime/base/error.h"

#include <stddef.h>

static void hang(struct timer **from, struct timer *timer)
{
	*from = timer;
	if (timer)
		timer->from = from;
}

/* Joins two heaps, either of which may be empty. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *early = b->deadline < a->deadline ? b : a;
	struct timer *late = early == a ? b : a;
	hang(&late->next, early->child);
	hang(&early->child, late);
	return early;
}

/* Joins a list of heaps in two passes: first into pairs, and then the pairs in reverse order. */
NOINLINE static struct timer *meld_siblings(struct timer *a)
{
	struct timer *pairs = NULL, *heap = NULL;

	while (a) {
		struct timer *b = a->next, *rest = b ? b->next : NULL;
		struct timer *pair = meld(a, b);

		pair->next = pairs;
		pairs = pair;
		a = rest;
	}
	while (pairs) {
		struct timer *pair = pairs;

		pairs = pair->next;
		pair->next = NULL;
		heap = meld(heap, pair);
	}
	return heap;
}

void timers_add(struct timers *timers, struct timer *timer)
{
	timer->child = timer->next = NULL;
	hang(&timers->first, meld(timers->first, timer));
}

void timers_remove(struct timers *timers, struct timer *timer)
{
	if (!timer->from)
		return;
	hang(timer->from, timer->next);
	timer->from = NULL;
	if (timer->child)
		hang(&timers->first, meld(timers->first, meld_siblings(timer->child)));
}
