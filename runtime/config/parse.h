/* Reads whole numbers and environment variables, and tolerates white space around them. */
#ifndef RUNTIME_CONFIG_PARSE_H
#define RUNTIME_CONFIG_PARSE_H

#include <stddef.h>

#define SPACES " \t\n\v\f\r"

/* Returns the decimal number in `text`, or -1 if the text is NULL, holds anything else, or is
 * outside the range. `min` is not negative. */
long long parse_number(const char *text, long long min, long long max);

/* Moves *text past leading white space, and returns its size without trailing white space. */
size_t trim_spaces(const char **text, size_t size);

/* Returns the variable without leading white space, or "" if it is unset or `name` is NULL. */
const char *env_text(const char *name);
/* Returns -1 unless the variable holds a whole number. */
long long env_number(const char *name);

#endif
