/* The option parser: reads values by kind, and makes help and complaints from the same table. */
#include "tools/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define HELP_COLUMN 26 /* where the explanation of an option starts */
#define HELP_WIDTH 80
#define VALUE_MAX 64 /* bytes in a number, size or choice, with its terminator */
#define PHRASE_MAX 1024

static const char size_units[] = "KMGT";
static const struct option_spec help_option = {
	.name = "help", .letter = 'h', .kind = OPTION_FLAG, .help = "Show this help"};

/* Values. Each reader gets trimmed text, and writes the field only if it accepts. */

static bool read_int(const struct option_spec *option, const char *text, void *field)
{
	char *end;

	errno = 0;
	long long value = strtoll(text, &end, 10);
	if (errno || end == text || *end || value < option->min || value > option->max)
		return false;
	*(int *)field = (int)value;
	return true;
}

/* The bytes in a unit such as "", "B", "k", "KB" or "KiB"; 0 for anything else. */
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

/* What each kind accepts, in words. */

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
		column += printf(" %s", option->value ? option->value : "VALUE");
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

/* Whether `word` names the option; if so, *value is the value attached to it, or NULL. */
static bool names(const char *word, const struct option_spec *option, const char **value)
{
	if (word[1] != '-') {
		*value = word[2] ? word + 2 + (word[2] == '=') : NULL;
		return word[1] == option->letter;
	}
	size_t length = strcspn(word + 2, "=");
	*value = word[2 + length] ? word + 3 + length : NULL;
	return length == strlen(option->name) && !strncasecmp(word + 2, option->name, length);
}

static const struct option_spec *find(const struct command_spec *command, const char *word,
				      const char **value)
{
	for (const struct option_spec *option = command->options; option->name; option++)
		if (names(word, option, value))
			return option;
	return names(word, &help_option, value) ? &help_option : NULL;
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
	int next = 1;

	while (next < argc && argv[next][0] == '-' && argv[next][1]) {
		const char *word = argv[next++], *value;
		if (!strcmp(word, "--"))
			break;
		const struct option_spec *option = find(command, word, &value);
		if (!option)
			return stop(options_refuse(command, "unknown option '%.80s'", word));
		if (option == &help_option) {
			print_help(command);
			return stop(EXIT_SUCCESS);
		}
		if (!value && option->kind != OPTION_FLAG && next < argc)
			value = argv[next++];
		if (store(command, option, value, (char *)settings + option->offset))
			return stop(EXIT_USAGE);
	}
	if (next < argc && !command->operands)
		return stop(options_refuse(command, "unexpected argument '%.80s'", argv[next]));
	return (struct parsed_options){.proceed = true, .operands = argv + next};
}
