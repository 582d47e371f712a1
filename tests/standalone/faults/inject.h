/* Makes the library's allocations and system calls fail. The linker routes them through inject.c.
 */
#ifndef TESTS_STANDALONE_FAULTS_INJECT_H
#define TESTS_STANDALONE_FAULTS_INJECT_H

#include <stdatomic.h>
#include <stdbool.h>

enum {
	SITES_MAX = 256
};

/* A place in the code that makes a system call. All allocations together are sites[0]. */
struct site {
	const char *name;
	const void *address;
	atomic_uint calls;
};

struct census {
	struct site sites[SITES_MAX];
	int count;
};

struct fault {
	const void *address; /* of the site; NULL for allocations */
	unsigned nth;        /* of its calls, from 1; 0 for none */
	bool lasts;          /* all later calls fail too */
};

/* From now on this process counts its calls in `census`, and sets *struck as it suffers `fault`. */
void inject_begin(struct census *census, struct fault fault, atomic_bool *struck);

/* Returns how many blocks that were allocated meanwhile have not been freed. */
long inject_end(void);

#endif
