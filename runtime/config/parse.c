/* Reads whole numbers and environment variables. */
#include "runtime/config/parse.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

long long parse_number(const char *text, long long min, long long max)
{
	char *end = NULL;
	long long number = text ? strtoll(text, &end, 10) : -1;

	return end == text || end[strspn(end, SPACES)] || number < min || number > max ? -1
										       : number;
}

size_t trim_spaces(const char **text, size_t size)
{
	for (; size && **text && strchr(SPACES, **text); size--)
		++*text;
	while (size && (*text)[size - 1] && strchr(SPACES, (*text)[size - 1]))
		size--;
	return size;
}

const char *env_text(const char *name)
{
	const char *text = name ? getenv(name) : NULL;

	return text ? text + strspn(text, SPACES) : "";
}

long long env_number(const char *name)
{
	return parse_number(env_text(name), 0, LLONG_MAX);
}
