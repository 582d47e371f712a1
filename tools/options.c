/* Parses options with getopt_long, and makes help and error messages from the same table. */
#include "tools/options.h"

#include "tools/number.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HELP_COLUMN 26 /* where the explanation of an option starts */
#define HELP_WIDTH 80
#define VALUE_MAX 64 /* bytes in a number, size or choice, with its terminator */
#define PHRASE_MAX 1024
#define OPTIONS_MAX 64 /* in one command, including --help */
#define LONG_KEY 256   /* getopt_long returns this plus the index of a long option */

static const char size_units[] = "KMGT";
static const struct option_spec help_option = {
	.name = "help", .letter = 'h', .kind = OPTION_FLAG, .help = "Show this help"};

/* Readers of values. Each gets trimmed text, and writes the field only if the text is valid. */

static bool read_int(const struct option_spec *option, const char *text, void *field)
{
	int64_t sign = *text == '-' ? -1 : 1;
	uint64_t magnitude;

	text += *text == '-' || *text == '+';
	if (!scan_number(&text, INT64_MAX, &magnitude) || *text)
		return false;

	int64_t value = sign * (int64_t)magnitude;
	if (value < option->min || value > option->max)
		return false;
	*(int *)field = (int)value;
	return true;
}

/* Returns the bytes in a unit such as "", "B", "k", "KB" or "KiB", or 0 for any other text. */
static uint64_t unit_bytes(const char *unit)
{
	if (!*unit || !strcasecmp(unit, "b"))
		return 1;
	const char *prefix = strchr(size_units, toupper((unsigned char)*unit++));
	if (!prefix || (*unit && strcasecmp(unit, "b") != 0 && strcasecmp(unit, "ib") != 0))
		return 0;
	return UINT64_C(1024) << (10 * (prefix - size_units));
}

static bool read_size(const struct option_spec *option, const char *text, void *field)
{
	const char *number_end = text + strspn(text, "0123456789.");
	char *end;
	long double number = strtold(text, &end);
	uint64_t unit = unit_bytes(end + strspn(end, " \t"));
	long double bytes = number * unit;

	if (end == text || end != number_end || !unit || bytes < option->min ||
	    bytes > option->max || bytes != (size_t)bytes)
		return false;
	*(size_t *)field = (size_t)bytes;
	return true;
}

static bool read_choice(const struct option_spec *option, const char *text, void *field)
{
	for (int i = 0; option->choices[i]; i++) {
		if (!strcasecmp(text, option->choices[i])) {
			memcpy(field, &i, sizeof(i));
			return true;
		}
	}
	return false;
}

/* These functions describe the values that each kind accepts. */

static void explain_int(const struct option_spec *option, char phrase[PHRASE_MAX])
{
	snprintf(phrase, PHRASE_MAX, "a whole number from %lld to %lld", (long long)option->min,
		 (long long)option->max);
}

static const char *size_text(int64_t bytes, char text[VALUE_MAX])
{
	int power = 0;

	for (; bytes && bytes % 1024 == 0 && size_units[power]; power++)
		bytes /= 1024;
	if (power)
		snprintf(text, VALUE_MAX, "%lld %ciB", (long long)bytes, size_units[power - 1]);
	else
		snprintf(text, VALUE_MAX, "%lld B", (long long)bytes);
	return text;
}

static void explain_size(const struct option_spec *option, char phrase[PHRASE_MAX])
{
	char min[VALUE_MAX], max[VALUE_MAX];

	snprintf(phrase, PHRASE_MAX,
		 "a whole number of bytes from %s to %s, written like 64K or 1MiB",
		 size_text(option->min, min), size_text(option->max, max));
}

static void explain_choice(const struct option_spec *option, char phrase[PHRASE_MAX])
{
	size_t length = 0;

	for (size_t i = 0; option->choices[i] && length < PHRASE_MAX; i++)
		length += (size_t)snprintf(phrase + length, PHRASE_MAX - length, "%s%s",
					   i ? ", " : "one of ", option->choices[i]);
}

static const struct {
	bool (*read)(const struct option_spec *option, const char *text, void *field);
	void (*explain)(const struct option_spec *option, char phrase[PHRASE_MAX]);
} kinds[] = {
	[OPTION_INT] = {read_int, explain_int},
	[OPTION_LIMIT] = {read_int, explain_int},
	[OPTION_SIZE] = {read_size, explain_size},
	[OPTION_CHOICE] = {read_choice, explain_choice},
};

/* Help */

/* Prints words from `column` on, wrapping to HELP_COLUMN. Returns the column reached. */
static int print_words(const char *text, int column)
{
	while (*text) {
		int length = (int)strcspn(text, " ");
		if (column > HELP_COLUMN && column + 1 + length > HELP_WIDTH)
			column = printf("\n%*s", HELP_COLUMN - 1, "") - 1;
		column += printf(" %.*s", length, text);
		text += length + strspn(text + length, " ");
	}
	return column;
}

static void print_option(const struct option_spec *option)
{
	int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	column += printf("--%s", option->name);
	if (option->kind != OPTION_FLAG)
		column += printf(option->kind == OPTION_LIMIT ? "[=%s]" : " %s",
				 option->value ? option->value : "VALUE");
	if (column >= HELP_COLUMN - 1)
		column = printf("\n") - 1;
	column += printf("%*s", HELP_COLUMN - 1 - column, "");
	column = print_words(option->help, column);
	if (option->kind == OPTION_CHOICE) {
		char phrase[PHRASE_MAX] = "";

		explain_choice(option, phrase);
		print_words(phrase, column + printf(";"));
	}
	printf("\n");
}

static void print_help(const struct command_spec *command)
{
	printf("Usage: %s [OPTION...]%s%s\n\n%s\nOptions:\n", command->name,
	       command->operands ? " " : "", command->operands ? command->operands : "",
	       command->about);
	for (const struct option_spec *option = command->options; option->name; option++)
		print_option(option);
	print_option(&help_option);
	if (command->notes)
		printf("\n%s", command->notes);
}

int options_refuse(const struct command_spec *command, const char *format, ...)
{
	char complaint[2 * PHRASE_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
	for (char *c = complaint; *c; c++)
		if (iscntrl((unsigned char)*c))
			*c = '?';
	fprintf(stderr, "%s: %s\nTry '%s --help'.\n", command->name, complaint, command->name);
	return EXIT_USAGE;
}

/* Parsing */

/* A command's options in the forms that getopt_long takes. */
struct getopt_tables {
	const struct option_spec *by_key[LONG_KEY + OPTIONS_MAX];
	struct option longs[OPTIONS_MAX + 1];
	char letters[2 * OPTIONS_MAX + 3];
	int count;
};

/* A long flag is declared with an optional value, so that `store` can refuse the value by name. */
static void add_option(struct getopt_tables *tables, const struct option_spec *option)
{
	bool stands_alone = option->kind == OPTION_FLAG || option->kind == OPTION_LIMIT;
	int key = LONG_KEY + tables->count;

	assert(tables->count < OPTIONS_MAX);
	tables->by_key[key] = option;
	tables->longs[tables->count++] = (struct option){
		option->name, stands_alone ? optional_argument : required_argument, NULL, key};
	if (!option->letter)
		return;
	tables->by_key[(unsigned char)option->letter] = option;
	sprintf(strchr(tables->letters, '\0'), stands_alone ? "%c" : "%c:", option->letter);
}

/* getopt_long distinguishes letter case and accepts abbreviations, and this parser does neither. So
 * this function writes a long option into `exact` as the table spells it, up to its '='. Returns
 * false if the table has no such name. */
static bool spell_exactly(const struct getopt_tables *tables, const char *word,
			  char exact[VALUE_MAX])
{
	size_t length = strcspn(word + 2, "=");

	for (const struct option *at = tables->longs; at->name; at++)
		if (strlen(at->name) == length && !strncasecmp(word + 2, at->name, length))
			return snprintf(exact, VALUE_MAX, "--%s%.1s", at->name, word + 2 + length);
	return false;
}

/* Calls getopt_long for the word at argv[at], and returns the option's key, '?' or -1. Sets *value,
 * to NULL if the option has none. */
static int next_option(const struct getopt_tables *tables, int argc, char **argv, int at,
		       const char **value)
{
	char *word = argv[at], exact[VALUE_MAX];
	bool is_long = !strncmp(word, "--", 2) && word[2];

	if (is_long && !spell_exactly(tables, word, exact))
		return '?';
	argv[at] = is_long ? exact : word;
	int key = getopt_long(argc, argv, tables->letters, tables->longs, NULL);
	argv[at] = word;

	/* The value of "--name=value" and of "-x=value" starts after the '='. */
	bool attached = optarg && optind == at + 1;
	*value = attached && (is_long || *optarg == '=') ? strchr(word, '=') + 1 : optarg;
	return key == ':' ? optopt : key;
}

static bool trim(const char *text, char trimmed[VALUE_MAX])
{
	while (isspace((unsigned char)*text))
		text++;
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	return length < VALUE_MAX && snprintf(trimmed, VALUE_MAX, "%.*s", (int)length, text) > 0;
}

/* Returns 0 or EXIT_USAGE. */
static int store(const struct command_spec *command, const struct option_spec *option,
		 const char *value, void *field)
{
	if (option->kind == OPTION_FLAG) {
		*(bool *)field = true;
		return value ? options_refuse(command, "--%s takes no value", option->name) : 0;
	}
	if (!value && option->kind == OPTION_LIMIT) {
		*(int *)field = (int)option->max;
		return 0;
	}
	if (!value)
		return options_refuse(command, "--%s needs a value", option->name);
	if (option->kind == OPTION_TEXT) {
		*(const char **)field = value;
		return 0;
	}
	char trimmed[VALUE_MAX], phrase[PHRASE_MAX] = "";
	if (trim(value, trimmed) && kinds[option->kind].read(option, trimmed, field))
		return 0;
	kinds[option->kind].explain(option, phrase);
	if (option->letter)
		return options_refuse(command, "-%c (--%s) must be %s, not '%.80s'", option->letter,
				      option->name, phrase, value);
	return options_refuse(command, "--%s must be %s, not '%.80s'", option->name, phrase, value);
}

static struct parsed_options stop(int exit_status)
{
	return (struct parsed_options){.exit_status = exit_status};
}

struct parsed_options options_parse(const struct command_spec *command, int argc, char **argv,
				    void *settings)
{
	/* '+' stops at the first operand, and ':' leaves the error messages to this file. */
	struct getopt_tables tables = {.letters = "+:"};
	int next = 1;

	for (const struct option_spec *option = command->options; option->name; option++)
		add_option(&tables, option);
	add_option(&tables, &help_option);
	for (optind = 0; next < argc; next = optind) { /* 0 resets getopt_long */
		const char *value = NULL;
		int key = next_option(&tables, argc, argv, next, &value);

		if (key < 0) {
			next = optind;
			break;
		}

		const struct option_spec *option = tables.by_key[key];
		if (!option)
			return stop(options_refuse(command, "unknown option '%.80s'", argv[next]));
		if (option == &help_option) {
			print_help(command);
			return stop(EXIT_SUCCESS);
		}
		if (store(command, option, value, (char *)settings + option->offset))
			return stop(EXIT_USAGE);
	}
	if (next < argc && !command->operands)
		return stop(options_refuse(command, "unexpected argument '%.80s'", argv[next]));
	return (struct parsed_options){.proceed = true, .operands = argv + next};
}
