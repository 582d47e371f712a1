/* `tutti doctor`: its command line, and the sections of its report. */
#include "tools/doctor/doctor.h"

#include "tools/commands.h"
#include "tools/options.h"
#include "tools/proc.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_UNHEALTHY 3

struct request {
	pid_t pid; /* 0 for every job */
	bool dump, paths, json;
	int timeout_ms, max_wait_s;
	int slow_mbits;
};

static const struct option_spec options[] = {
	{"dump", 'd', OPTION_FLAG, offsetof(struct request, dump),
	 .help = "Also show each rank's pending operations, and the last 64 that have ended"},
	{"json", 'j', OPTION_FLAG, offsetof(struct request, json),
	 .help = "Print the report as one JSON object, on one line"},
	{"max-wait", 'w', OPTION_INT, offsetof(struct request, max_wait_s), "SECONDS",
	 "Call a job stalled once an operation has waited this long for a rank (default 60)",
	 .max = 1000000},
	{"timeout", 't', OPTION_INT, offsetof(struct request, timeout_ms), "MS",
	 "How long to wait for answers, from 700 to 600000 milliseconds (default 1500)", .min = 700,
	 .max = 600000},
	{"paths", 'p', OPTION_FLAG, offsetof(struct request, paths),
	 .help = "Started as a job, test the paths even if another job of yours is running"},
	{"slow", 0, OPTION_INT, offsetof(struct request, slow_mbits), "MBITS",
	 "Call a path between hosts slow below this many Mbit/s (default 200), as well as below a "
	 "quarter of the usual rate",
	 .max = 10000000},
	{0},
};

static const struct command_spec command = {
	.name = "tutti doctor",
	.operands = "[PID]",
	.about =
		"Reports what Tutti finds on this host, with advice on each problem. Asks running\n"
		"jobs where each rank stands, and says which rank the others are waiting for; the\n"
		"jobs go on undisturbed. Started as a job, it tests the paths between the "
		"hosts.\n\n"
		"  tutti doctor               this host, and all of your jobs on it\n"
		"  tutti doctor 4410          only the job of that rank, or of that launcher\n"
		"  srun -N 4 tutti doctor     those hosts, and the paths between them\n",
	.options = options,
	.notes =
		"To ask a job, run it as that job's user, on a host that has one of its ranks, in\n"
		"the same container. Ranks on other hosts are seen through those on this one. A\n"
		"rank can be asked from the end of tutti_init to the end of tutti_finalize.\n\n"
		"As a job, it waits 30 s for its ranks and for each path, or TUTTI_TIMEOUT.\n\n"
		"The exit status is 1 if a setting is bad, the ranks cannot meet, a path is\n"
		"blocked, PID has no job, or no report can be made; 2 for a bad command line; 3\n"
		"if a job is deadlocked or stalled, or a rank on this host is stopped or evicted;\n"
		"and otherwise 0. A server that waits for requests is not stalled, and a job that\n"
		"has lost ranks and goes on is healthy.\n",
};

/* This and the functions below return an exit status. */
static int print_jobs(const struct request *request, const struct server_list *servers)
{
	int status = EXIT_SUCCESS;

	for (size_t first = 0, end = 0; first < servers->count; first = end) {
		struct job_view job;

		while (end < servers->count && servers->all[end].job == servers->all[first].job)
			end++;
		if (!job_view_read(&job, servers->all + first, end - first)) {
			perror(command.name);
			job_view_free(&job);
			return EXIT_FAILURE;
		}
		job_view_judge(&job, request->max_wait_s);
		fputs(first && !request->json ? "\n" : "", stdout);
		(request->json ? json_job : job_view_print)(&job);
		if (job.verdict >= VERDICT_UNHEALTHY)
			status = EXIT_UNHEALTHY;
		job_view_free(&job);
	}
	return status;
}

static int report_no_job(const struct request *request)
{
	if (!request->pid) {
		fputs(request->json ? "" : "No job of yours is running on this host.\n", stdout);
		return EXIT_SUCCESS;
	}
	if (proc_state(request->pid, NULL))
		fprintf(stderr,
			"%s: no job of yours is running in process %d or below it; ranks can be "
			"asked once tutti_init has returned\n",
			command.name, request->pid);
	else
		fprintf(stderr, "%s: there is no process %d\n", command.name, request->pid);
	return EXIT_FAILURE;
}

static int report_jobs(const struct request *request)
{
	struct server_list servers;
	int status = EXIT_FAILURE;

	if (request->json)
		json_open("jobs", '[');
	if (servers_find(&servers, request->pid) &&
	    servers_ask(&servers, false, request->timeout_ms) &&
	    (!request->dump || servers_ask(&servers, true, request->timeout_ms)))
		status = servers.count ? print_jobs(request, &servers) : report_no_job(request);
	if (request->json)
		json_close(']');
	servers_free(&servers);
	return status;
}

/* Reports on this host, unless `checkup` is NULL, and on the jobs, unless init has failed. */
static int report(const struct request *request, const struct checkup *checkup)
{
	bool failed = checkup && checkup_has(checkup, "init");

	if (request->json)
		json_begin();
	if (checkup && request->json) {
		json_findings(checkup, NULL);
	} else if (checkup) {
		checkup_print(checkup, failed);
		fputs(failed ? "" : "\n", stdout);
	}

	int status = failed ? EXIT_FAILURE : report_jobs(request);
	if (checkup && checkup->status != TUTTI_OK)
		status = EXIT_FAILURE;
	if (request->json)
		json_end(status == EXIT_SUCCESS);
	return status;
}

/* The paths are not tested beside a running job. In its container the variables describe that job,
 * and a test would slow it down. */
static bool has_running_job(void)
{
	struct server_list servers;
	bool running = servers_find(&servers, 0) && servers.count;

	servers_free(&servers);
	return running;
}

static int report_all(const struct request *request)
{
	struct checkup checkup;
	bool joins = request->paths || !has_running_job();
	int status;

	checkup_start(&checkup, joins);

	bool is_job = checkup.world || checkup_has(&checkup, "init");
	if (!is_job)
		checkup_add_devices(&checkup);
	if (!joins)
		checkup_add(&checkup, "path", NULL,
			    "none is tested beside a running job, unless all ranks have --paths");
	if (checkup.world) {
		status = paths_report(&checkup, request->slow_mbits, request->json) ? EXIT_SUCCESS
										    : EXIT_FAILURE;
		tutti_finalize(checkup.world);
	} else {
		status = report(request, &checkup);
	}
	/* A launcher ends all ranks when one fails, so give the others time to print. */
	if (status && is_job && !fflush(stdout))
		sleep(1);
	free(checkup.notes);
	return status;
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
	struct request request = {.timeout_ms = 1500, .max_wait_s = 60, .slow_mbits = 200};
	struct parsed_options parsed = options_parse(&command, argc, argv, &request);

	if (parsed.proceed && parsed.operands[0]) {
		char **operands = parsed.operands;

		if (!read_pid(operands[0], &request.pid))
			return options_refuse(&command, "'%.80s' is no process id", operands[0]);
		/* Options may also follow the process id. */
		parsed = options_parse(&command, argc - (int)(operands - argv), operands, &request);
	}
	if (!parsed.proceed)
		return parsed.exit_status;
	if (parsed.operands[0])
		return options_refuse(&command, "it takes one process id at most");
	if (request.pid && request.paths)
		return options_refuse(&command, "give either a process id or --paths");
	return request.pid ? report(&request, NULL) : report_all(&request);
}
