/* The arguments that a signature's digest covers. They are formatted only after a mismatch. A rank
 * that only sends may have finished the call by then, so it keeps them in this cheap form. */
#ifndef NET_P2P_DETAILS_H
#define NET_P2P_DETAILS_H

#include "net/wire/error_info.h"

#include <stddef.h>

enum {
	DETAILS_VALUES = 48
};

/* Each string may be NULL, and lives as long as the world. */
struct details {
	const char *reduction, *algorithm, *compression;
	size_t element; /* the element size of a user-defined reduction */
	bool ordered;
	const char *label; /* what `values` are called in the message */
	size_t count;      /* may exceed DETAILS_VALUES */
	size_t values[DETAILS_VALUES];
};

void details_word(const struct details *details, struct side *side);

#endif
