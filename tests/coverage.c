/* Part of the library where coverage.sh builds it. Ranks leave by quick_exit, which passes over the
 * destructor that would write their counts. */
#include <stdlib.h>

void __gcov_dump(void); /* NOLINT: the name that gcc gives it */

__attribute__((constructor)) static void keep_counts(void)
{
	if (at_quick_exit(__gcov_dump))
		abort();
}
