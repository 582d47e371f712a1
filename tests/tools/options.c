/* The option parser: what it accepts, how it refuses, and the help that it makes. */
#include "tools/options.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(options, .timeout = 60);

static struct settings {
	bool quick;
	int count, color, coats;
	size_t bytes;
	const char *title;
} got;

static const struct option_spec options[] = {
	{"quick", 'q', OPTION_FLAG, offsetof(struct settings, quick), .help = "Hurry"},
	{"count", 'c', OPTION_INT, offsetof(struct settings, count), "N", "How many", .min = -5,
	 .max = 100},
	{"bytes", 0, OPTION_SIZE, offsetof(struct settings, bytes), "SIZE", "How large", .min = 1,
	 .max = INT64_C(1) << 40},
	{"coats", 0, OPTION_LIMIT, offsetof(struct settings, coats), "N", "How often", .max = 9},
	{"color", 0, OPTION_CHOICE, offsetof(struct settings, color), "NAME",
	 "What it looks like to somebody who stands well back from it",
	 .choices = (const char *const[]){"red", "green", "blue", NULL}},
	{"title", 0, OPTION_TEXT, offsetof(struct settings, title), "TEXT", .help = "Its name"},
	{0},
};

static struct command_spec command = {"paint", "FILE", "Paints.\n", "Dries slowly.\n", options};
static char printed[4096];

/* Leaves what the parser wrote to either output in `printed`. */
static struct parsed_options parse(char **argv)
{
	int argc = 0, file = memfd_create("printed", 0);
	int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO);

	while (argv[argc])
		argc++;
	dup2(file, STDOUT_FILENO);
	dup2(file, STDERR_FILENO);
	struct parsed_options parsed = options_parse(&command, argc, argv, &got);
	fflush(NULL);
	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	memset(printed, 0, sizeof(printed));
	cr_assert_geq(pread(file, printed, sizeof(printed) - 1, 0), 0);
	close(file);
	close(out);
	close(err);
	return parsed;
}

#define PARSE(...) parse((char *[]){"paint", __VA_ARGS__, NULL})

Test(options, takes_values_in_every_form)
{
	cr_assert(PARSE("--count", "1").proceed && got.count == 1);
	cr_assert(PARSE("--count=2").proceed && got.count == 2);
	cr_assert(PARSE("-c", "-3").proceed && got.count == -3);
	cr_assert(PARSE("-c4").proceed && got.count == 4);
	cr_assert(PARSE("--Count", " 05 ").proceed && got.count == 5);
	cr_assert(PARSE("--color", " BLUE ").proceed && got.color == 2);
	cr_assert(PARSE("--title= A=b ").proceed && !strcmp(got.title, " A=b "));
	cr_assert(!got.quick && PARSE("-q").proceed && got.quick);
	cr_assert_eq(got.count, 5);
}

Test(options, an_optional_value_never_takes_the_next_word)
{
	cr_assert(PARSE("--coats=2").proceed && got.coats == 2);
	cr_assert_str_eq(PARSE("--coats", "3").operands[0], "3");
	cr_assert_eq(got.coats, 9);
	cr_assert(!PARSE("--coats=").proceed && strstr(printed, "from 0 to 9"));
}

Test(options, reads_sizes_with_units)
{
	static const struct {
		char *text;
		size_t bytes;
	} cases[] = {{"8", 8},           {"8b", 8},         {"64K", 65536},    {"1MiB", 1 << 20},
		     {" 2 mb", 2 << 20}, {"1.5G", 3 << 29}, {"1t", 1ULL << 40}};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		cr_assert(PARSE("--bytes", cases[i].text).proceed && got.bytes == cases[i].bytes,
			  "%s", cases[i].text);
}

Test(options, refuses_other_sizes)
{
	static char *const cases[] = {
		"",    "0",    "-1",  "K",   "1.5",   "2T",  "1X",  "1KK",
		"1e3", "0x10", "nan", "inf", "1.2.3", "1 2", "1iB", "99999999999999999999999999T"};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		cr_assert(!PARSE("--bytes", cases[i]).proceed, "%s", cases[i]);
		cr_assert(strstr(printed, "from 1 B to 1 TiB"), "%s", printed);
	}
}

Test(options, refusals_say_what_is_accepted)
{
	static char *const cases[][2] = {
		{"-c101", "paint: -c (--count) must be a whole number from -5 to 100, not '101'\n"},
		{"--count=1x", "not '1x'"},
		{"--count=4294967297", "not '4294967297'"},
		{"--color=gren", "--color must be one of red, green, blue, not 'gren'"},
		{"--color=\033[2J\n", "not '?[2J?'"},
		{"--color", "--color needs a value"},
		{"--quick=no", "--quick takes no value"},
		{"--col=red", "unknown option '--col=red'\nTry 'paint --help'.\n"},
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct parsed_options parsed = PARSE(cases[i][0]);

		cr_assert(!parsed.proceed && parsed.exit_status == EXIT_USAGE, "%s", cases[i][0]);
		cr_assert(strstr(printed, cases[i][1]), "%s", printed);
	}
}

Test(options, stops_at_the_first_operand)
{
	char *plain[] = {"paint", "-c1", "wall", "-q", NULL},
	     *dashed[] = {"paint", "--", "-q", NULL};

	cr_assert_eq(parse(plain).operands, plain + 2);
	cr_assert_eq(parse(dashed).operands, dashed + 2);
	cr_assert(!got.quick);
	command.operands = NULL;
	cr_assert(!parse(plain).proceed && strstr(printed, "unexpected argument 'wall'"));
}

Test(options, makes_help_from_the_table)
{
	struct parsed_options parsed = PARSE("--help");

	cr_assert(!parsed.proceed && parsed.exit_status == 0);
	cr_assert_str_eq(
		printed,
		"Usage: paint [OPTION...] FILE\n\nPaints.\n\nOptions:\n"
		"  -q, --quick             Hurry\n"
		"  -c, --count N           How many\n"
		"      --bytes SIZE        How large\n"
		"      --coats[=N]         How often\n"
		"      --color NAME        What it looks like to somebody who stands well back\n"
		"                          from it; one of red, green, blue\n"
		"      --title TEXT        Its name\n"
		"  -h, --help              Show this help\n\nDries slowly.\n");
}
