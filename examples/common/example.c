/* Command lines, messages and giving up. */
#include "example.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
}

void die(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	exit(EXIT_FAILURE);
}

void check(tutti_status status)
{
	if (status != TUTTI_OK)
		die("%s", tutti_last_error());
}

void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count ? count : 1, size);

	if (!memory)
		die("out of memory");
	return memory;
}

double seconds_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool parse_number(const char *text, long least, long most, long *number)
{
	char *end;

	errno = 0;
	*number = strtol(text, &end, 10);
	return !errno && end != text && !end[strspn(end, " ")] && *number >= least &&
	       *number <= most;
}

static _Noreturn void show_help(const char *program, const struct flag *flags)
{
	say("Usage: tutti run -n RANKS %s [OPTION VALUE]...", program);
	for (const struct flag *flag = flags; flag->name; flag++)
		if (flag->text)
			say("  %-10s %s (default %s)", flag->name, flag->help, *flag->text);
		else
			say("  %-10s %s (default %ld)", flag->name, flag->help, *flag->number);
	exit(EXIT_SUCCESS);
}

void parse_flags(int argc, char **argv, const struct flag *flags)
{
	for (int i = 1; i < argc; i++) {
		const struct flag *flag = flags;
		size_t length = strcspn(argv[i], "=");

		if (!strcmp(argv[i], "--help") || !strcmp(argv[i], "-h"))
			show_help(argv[0], flags);
		while (flag->name &&
		       (strncmp(argv[i], flag->name, length) != 0 || flag->name[length]))
			flag++;
		if (!flag->name)
			die("there is no option '%s'; try --help", argv[i]);

		const char *value = argv[i][length] ? &argv[i][length + 1] : argv[++i];
		if (!value)
			die("%s needs a value", flag->name);
		if (flag->text)
			*flag->text = value;
		else if (!parse_number(value, flag->least, flag->most, flag->number))
			die("%s is '%s'; it must be a whole number from %ld to %ld", flag->name,
			    value, flag->least, flag->most);
	}
}
