/* What a signature's digest stands for. It is put into words only after a mismatch, by when a rank
 * that only sends may have finished the call, so it is cheap to keep. */
#ifndef NET_P2P_DETAILS_H
#define NET_P2P_DETAILS_H

#include "net/wire/error_info.h"

#include <stddef.h>

enum {
	DETAILS_VALUES = 48
};

/* Each string may be NULL, and lives as long as the world. */
struct details {
	const char *reduction, *algorithm;
	size_t element; /* bytes, for the user's reduction */
	bool ordered;
	const char *label; /* of the values */
	size_t count;      /* may be more than are kept */
	size_t values[DETAILS_VALUES];
};

void details_word(const struct details *details, struct side *side);

#endif
