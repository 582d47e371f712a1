/* Command lines, parsed and explained from one table.
 *
 * Accepted forms are --name value, --name=value, -x value and -xvalue. Values may have any letter
 * case and stray spaces. Options end at the first operand or at "--". Every command has --help. */
#ifndef TOOLS_OPTIONS_H
#define TOOLS_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXIT_USAGE 2 /* the exit status for a bad command line */

/* The kind of an option determines the type of the field that it fills. */
enum option_kind {
	OPTION_FLAG,   /* bool, set to true */
	OPTION_INT,    /* int, from min to max */
	OPTION_LIMIT,  /* the same, but the value comes only after '=', and is `max` if left out */
	OPTION_SIZE,   /* size_t, from min to max bytes: 8, 64K, 1MiB, 1.5 GB, in powers of 1,024 */
	OPTION_CHOICE, /* int or enum: the index in choices */
	OPTION_TEXT,   /* const char *, pointing into argv */
};

struct option_spec {
	const char *name; /* without the dashes; NULL ends the table */
	char letter;      /* the short form, or 0 */
	enum option_kind kind;
	size_t offset;     /* of the field in the command's settings */
	const char *value; /* what the help calls the value, such as "N" */
	const char *help;  /* includes the default; the parser appends the choices */
	int64_t min, max;
	const char *const *choices; /* ends with NULL */
};

struct command_spec {
	const char *name;     /* as typed: "tutti run" */
	const char *operands; /* for the usage line: "PROGRAM [ARGUMENT...]"; NULL refuses any */
	const char *about;    /* printed before the options, as it is; ends with a newline */
	const char *notes;    /* printed after the options, or NULL */
	const struct option_spec *options;
};

struct parsed_options {
	bool proceed;    /* false if help or an error has been printed */
	int exit_status; /* if so, 0 after help and EXIT_USAGE after an error */
	char **operands; /* the rest of argv, which ends with NULL */
};

/* Fills in the fields of `settings` that argv names, and leaves the others at their defaults. */
struct parsed_options options_parse(const struct command_spec *command, int argc, char **argv,
				    void *settings);

/* Prints a usage error on stderr, for a rule that the table cannot express. Returns EXIT_USAGE. */
int options_refuse(const struct command_spec *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
