/* The `tutti` command: hands the command line to one of its subcommands. */
#include "tools/commands.h"
#include "tools/options.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static const struct subcommand {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
} subcommands[] = {
	{"run", run_main, "Start the ranks of a job on this host"},
	{"bench", bench_main, "Measure the latency and bandwidth of a collective"},
	{"doctor", doctor_main, "Check this host, the paths between hosts, and jobs that hang"},
	{0},
};

static const struct command_spec tutti = {.name = "tutti"};

static void print_help(FILE *stream)
{
	fputs("Usage: tutti COMMAND [ARGUMENT...]\n"
	      "       tutti --help | --version\n\n"
	      "Tools for Tutti, a library of asynchronous collective operations.\n\n"
	      "Commands:\n",
	      stream);
	for (const struct subcommand *command = subcommands; command->name; command++)
		fprintf(stream, "  %-8s%s\n", command->name, command->summary);
	fputs("\n'tutti COMMAND --help' describes a command.\n", stream);
}

static int dispatch(int argc, char **argv)
{
	for (const struct subcommand *command = subcommands; command->name; command++)
		if (!strcasecmp(argv[0], command->name))
			return command->main(argc, argv);
	return options_refuse(&tutti, "unknown %s '%.80s'",
			      argv[0][0] == '-' ? "option" : "command", argv[0]);
}

/* Opens /dev/null on each standard descriptor that is closed, so that no pipe, socket or report
 * file gets its number. */
static void open_standard_files(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

int main(int argc, char **argv)
{
	open_standard_files();
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcasecmp(argv[1], "help") && argc > 2)
		return dispatch(2, (char *[]){argv[2], "--help", NULL});
	if (!strcasecmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")) {
		printf("tutti %s\n", TUTTI_VERSION);
		return EXIT_SUCCESS;
	}
	return dispatch(argc - 1, argv + 1);
}
