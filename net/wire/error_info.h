/* Why an operation failed, as data. A collective's error info travels to the other ranks, and each
 * of them words it for its own user. Ranks here are numbered as in the world. */
#ifndef NET_WIRE_ERROR_INFO_H
#define NET_WIRE_ERROR_INFO_H

#include "net/wire/frame.h"

#include <stddef.h>

enum cause {
	CAUSE_NONE,
	/* What happened on `rank`. */
	CAUSE_ABORTED,
	CAUSE_TIMED_OUT, /* with `late` */
	CAUSE_BAD_ARGUMENT,
	CAUSE_SYSTEM,    /* `code` is an errno */
	CAUSE_FORGOTTEN, /* it ended the operation too long ago to say how */
	/* What happened to `rank`. */
	CAUSE_LOST, /* `code` is an enum loss */
	CAUSE_FINALIZED,
	CAUSE_GONE,     /* finalized or died, before we had a link to it */
	CAUSE_EXPELLED, /* it has told us that the others count us as lost */
	/* With `sides`. */
	CAUSE_MISMATCH,
	CAUSE_TOO_LARGE, /* of a tagged message, as is the next: the sender's side comes first */
	CAUSE_WRONG_TYPE,
	CAUSES,
};

enum loss {
	LOSS_CLOSED,
	LOSS_SILENT,
	LOSS_GARBAGE,
	LOSS_RESET,
	LOSSES
};

enum lateness {
	LATE_NOT_CALLED, /* it answers, and has not called */
	LATE_UNKNOWN,    /* it does not answer, and is not known to have called */
	LATE_SILENT,     /* it has called, and does not answer */
	LATE_SLOW,       /* we were waiting for it */
	LATENESSES,
};

enum {
	LATE_NAMED = 8,
	DETAILS_SIZE = 208
};

struct side {
	int32_t rank;
	uint32_t unused;
	struct signature signature;
	char details[DETAILS_SIZE]; /* what the digest stands for; only that rank can fill it in */
};

struct error_info {
	uint32_t cause;
	int32_t rank;
	int32_t code;
	uint32_t late_count; /* may be more than are named */
	uint64_t key;        /* the sequence number of a mismatch, or a message's tag */
	union {
		struct {
			int32_t rank;
			uint32_t how;
		} late[LATE_NAMED];
		struct side sides[2];
	};
};

/* The bytes that are sent. Only a mismatch needs the whole struct. */
static inline size_t error_info_size(uint32_t cause)
{
	const struct error_info *error_info = NULL;

	return cause == CAUSE_MISMATCH
		       ? sizeof(*error_info)
		       : offsetof(struct error_info, late) + sizeof(error_info->late);
}

static inline bool error_info_is_absence(const struct error_info *error_info)
{
	return error_info->cause == CAUSE_LOST || error_info->cause == CAUSE_FINALIZED ||
	       error_info->cause == CAUSE_GONE;
}

/* Adds a rank to those that were late, unless it is named already. */
static inline void error_info_blame(struct error_info *error_info, int rank, enum lateness how)
{
	for (uint32_t i = 0; i < error_info->late_count && i < LATE_NAMED; i++)
		if (error_info->late[i].rank == rank)
			return;
	if (error_info->late_count < LATE_NAMED) {
		error_info->late[error_info->late_count].rank = rank;
		error_info->late[error_info->late_count].how = how;
	}
	error_info->late_count++;
}

#endif
