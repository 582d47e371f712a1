/* Describes why an operation failed. The error info of a collective is sent to the other ranks, and
 * each of them turns it into a message for its own user. All ranks here are world ranks, which
 * travel as identities (see net/peer/peer_table.h). */
#ifndef NET_WIRE_ERROR_INFO_H
#define NET_WIRE_ERROR_INFO_H

#include "net/wire/frame.h"

#include <stddef.h>
#include <tutti/recovery.h>

enum cause {
	CAUSE_NONE,
	/* The operation failed on `rank`. */
	CAUSE_ABORTED,
	CAUSE_TIMED_OUT, /* `late` lists the ranks that held it up */
	CAUSE_BAD_ARGUMENT,
	CAUSE_SYSTEM,    /* `code` is an errno */
	CAUSE_FORGOTTEN, /* `rank` ended the operation, and no longer has its outcome */
	/* `rank` is no longer in the job. */
	CAUSE_LOST, /* `code` is an enum loss */
	CAUSE_FINALIZED,
	CAUSE_GONE,     /* it finalized or died before this rank had a link to it */
	CAUSE_EXPELLED, /* `rank` reported that the job counts this rank as lost */
	/* Two calls differ, and `sides` describes both. */
	CAUSE_MISMATCH,
	CAUSE_TOO_LARGE, /* this and the next are for tagged messages: sides[0] is the sender */
	CAUSE_WRONG_TYPE,
	CAUSE_REVOKED, /* `rank` has revoked the group */
	CAUSES,
};

enum loss {
	LOSS_CLOSED,
	LOSS_SILENT,
	LOSS_GARBAGE,
	LOSS_REFUSED,
	LOSS_PARTED, /* it and another rank could not reach each other, and one of them had to go */
	LOSS_EVICTED,
	LOSSES
};

enum lateness {
	LATE_NOT_CALLED, /* the rank responds, but has not called the operation */
	LATE_UNKNOWN,    /* it does not respond, and is not known to have called the operation */
	LATE_SILENT,     /* it has called the operation, but does not respond */
	LATE_SLOW,       /* this rank was still waiting for a message from or to it */
	LATENESSES,
};

enum {
	LATE_NAMED = 8,
	REASON_SIZE = TUTTI_REASON_MAX + 1,
	DETAILS_SIZE = 208
};

struct side {
	int32_t rank;
	uint32_t unused;
	struct signature signature;
	char details[DETAILS_SIZE]; /* the arguments behind the digest, filled in by `rank` */
};

struct error_info {
	uint32_t cause;
	int32_t rank;
	int32_t code;
	uint32_t late_count; /* may exceed LATE_NAMED */
	uint64_t key;        /* the sequence number of a mismatch, or a message's tag */
	union {
		struct {
			int32_t rank;
			uint32_t how;
		} late[LATE_NAMED];
		struct side sides[2];
	};
};

/* How many bytes of a struct error_info are sent. Only a mismatch needs the whole struct. */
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

/* Replaces each rank that the error names by what `map` makes of it. Returns false if any of those
 * is negative. */
static inline bool error_info_map(struct error_info *error_info,
				  int32_t (*map)(const void *arg, int32_t), const void *arg)
{
	bool has_sides = error_info->cause == CAUSE_MISMATCH;
	bool known = (error_info->rank = map(arg, error_info->rank)) >= 0;

	for (size_t i = 0; i < (has_sides ? 2 : error_info->late_count) && i < LATE_NAMED; i++) {
		int32_t *rank = has_sides ? &error_info->sides[i].rank : &error_info->late[i].rank;

		known &= (*rank = map(arg, *rank)) >= 0;
	}
	return known;
}

/* Adds a rank to `late`, unless it is listed already. */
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
