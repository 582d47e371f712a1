/* `tutti doctor`: its command line, and the sections of its report. */
#include "tools/doctor.h"

#include "tools/commands.h"
#include "tools/options.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct request {
	pid_t pid; /* 0 for every job */
	bool dump;
	int timeout_ms;
};

static const struct option_spec options[] = {
	{"dump", 'd', OPTION_FLAG, offsetof(struct request, dump),
	 .help = "Also show each rank's pending operations, and the last 64 that have ended"},
	{"timeout", 't', OPTION_INT, offsetof(struct request, timeout_ms), "MS",
	 "How long to wait for answers, from 700 to 600000 milliseconds (default 1500)", .min = 700,
	 .max = 600000},
	{0},
};

static const struct command_spec command = {
	.name = "tutti doctor",
	.operands = "[PID]",
	.about = "Asks running jobs where each rank stands, and says which rank the others are\n"
		 "waiting for. The jobs go on undisturbed.\n\n"
		 "  tutti doctor         all of your jobs on this host\n"
		 "  tutti doctor 4410    the job of that rank, or of that launcher\n",
	.options = options,
	.notes = "Run it as the user of the job, on a host that has one of its ranks, and in the\n"
		 "same container. Ranks on other hosts are seen through the ranks on this one. A\n"
		 "rank can be asked from the end of tutti_init to the end of tutti_finalize.\n\n"
		 "The exit status is 0 after a report, whatever it says; 1 if PID has no job, or\n"
		 "if no report can be made; and 2 for a bad command line.\n",
};

static bool print_jobs(const struct desks *desks)
{
	for (size_t first = 0, end = 0; first < desks->count; first = end) {
		struct job_view job;

		while (end < desks->count && desks->all[end].job == desks->all[first].job)
			end++;

		bool read = job_view_read(&job, desks->all + first, end - first);
		if (read) {
			fputs(first ? "\n" : "", stdout);
			job_view_print(&job);
		}
		job_view_free(&job);
		if (!read) {
			perror(command.name);
			return false;
		}
	}
	return true;
}

static bool report_jobs(const struct request *request)
{
	struct desks desks;
	bool reported = desks_find(&desks, request->pid) &&
			desks_ask(&desks, false, request->timeout_ms) &&
			(!request->dump || desks_ask(&desks, true, request->timeout_ms)) &&
			print_jobs(&desks);

	if (reported && !desks.count && !request->pid) {
		puts("No job of yours is running on this host.");
	} else if (reported && !desks.count) {
		fprintf(stderr, "%s: %s %d%s\n", command.name,
			process_state(request->pid, NULL) ? "no job of yours is running in process"
							  : "there is no process",
			request->pid,
			process_state(request->pid, NULL)
				? " or below it; ranks can be asked once tutti_init has returned"
				: "");
		reported = false;
	}
	desks_free(&desks);
	return reported;
}

static bool read_pid(const char *text, pid_t *pid)
{
	uint64_t number;

	text += strspn(text, " \t");
	if (!take_number(&text, ' ', INT_MAX, &number) || text[strspn(text, " \t\n")] || !number)
		return false;
	*pid = (pid_t)number;
	return true;
}

int doctor_main(int argc, char **argv)
{
	struct request request = {.timeout_ms = 1500};
	struct parsed_options parsed = options_parse(&command, argc, argv, &request);

	if (parsed.proceed && parsed.operands[0]) {
		char **operands = parsed.operands;

		if (!read_pid(operands[0], &request.pid))
			return options_refuse(&command, "'%.80s' is no process id", operands[0]);
		/* Options may follow it too. */
		parsed = options_parse(&command, argc - (int)(operands - argv), operands, &request);
	}
	if (!parsed.proceed)
		return parsed.exit_status;
	if (parsed.operands[0])
		return options_refuse(&command, "it takes one process id at most");
	return report_jobs(&request) ? EXIT_SUCCESS : EXIT_FAILURE;
}
