/* Intrusive circular lists. A head and a member are both a `struct list`, and a member that is in
 * no list points at itself. */
#ifndef RUNTIME_BASE_LIST_H
#define RUNTIME_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

#define OWNER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

struct list {
	struct list *next, *prev;
};

/* Visits each member as `at`. The body may remove `at`, and no other. */
#define LIST_EACH(at, head) \
	for (struct list *at = (head)->next, *at##_next = at->next; at != (head); \
	     at = at##_next, at##_next = at->next)

static inline void list_init(struct list *list)
{
	list->next = list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *head, struct list *member)
{
	member->next = head;
	member->prev = head->prev;
	head->prev->next = member;
	head->prev = member;
}

/* Harmless for a member that is in no list. */
static inline void list_remove(struct list *member)
{
	member->prev->next = member->next;
	member->next->prev = member->prev;
	list_init(member);
}

/* Moves all members of `from` to `to`, which need not be initialised. */
static inline void list_take(struct list *to, struct list *from)
{
	list_append(from, to);
	list_remove(from);
}

/* Removes and returns the first member of a list that is not empty. */
static inline struct list *list_pop(struct list *head)
{
	struct list *first = head->next;

	head->next = first->next;
	first->next->prev = head;
	list_init(first);
	return first;
}

#endif
