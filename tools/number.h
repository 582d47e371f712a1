/* The one integer parser of the `tutti` command. */
#ifndef TOOLS_NUMBER_H
#define TOOLS_NUMBER_H

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* Reads the decimal digits at *text, and moves *text past them. Returns false if there are none, or
 * if the number exceeds `max`. */
static inline bool scan_number(const char **text, uint64_t max, uint64_t *number)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	errno = 0;
	*number = strtoull(*text, &end, 10);
	*text = end;
	return !errno && *number <= max;
}

#endif
