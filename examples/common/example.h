/* What the examples share: their command lines, giving up, and dividing work. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <tutti/tutti.h>

/* An option such as `--epochs 3`. Its variable holds the default. */
struct flag {
	const char *name, *help;
	long *number, least, most;
	const char **text; /* in place of a number */
};

/* The table ends with a zero entry. This exits after --help, and on a bad command line. */
void parse_flags(int argc, char **argv, const struct flag *flags);

/* False unless `text` is a whole number from `least` to `most`. */
bool parse_number(const char *text, long least, long most, long *number);

/* Prints one line at once, so that it keeps its place among those of other ranks. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Dies with Tutti's message, unless the status is TUTTI_OK. */
void check(tutti_status status);

/* Zeroed memory, or death. */
void *allocate(size_t count, size_t size);

/* On a clock that only moves forward. */
double seconds_now(void);

/* Where a rank's share of `total` things begins. It ends where the next rank's begins. */
static inline int share_start(int total, int rank, int ranks)
{
	return (int)((int64_t)total * rank / ranks);
}

#endif
