/* Settings are taken as people type them, and a bad one is named. */
#include "net/join.h"
#include "tests/net/fixture.h"

#include <stdlib.h>

static void start_without_variables(void)
{
	static const char *const names[] = {
		"RANK",          "WORLD_SIZE",      "MASTER_ADDR",
		"MASTER_PORT",   "TUTTI_TRANSPORT", "TUTTI_HOST_TIMEOUT",
		"TUTTI_ENCRYPT", "TUTTI_LOOP",      "TUTTI_PROGRESS",
		"TUTTI_IFNAME",  "TUTTI_TIMEOUT",   "TUTTI_TOKEN",
		"TUTTI_LOG",     "TUTTI_TRACE",     "TUTTI_ADDRESS",
		"TUTTI_PORTS",   "TUTTI_BACKEND",   "TUTTI_PINNED_LIMIT",
	};

	for (size_t i = 0; i < LENGTH(names); i++)
		unsetenv(names[i]);
}

TestSuite(settings, .init = start_without_variables, .timeout = 60);

static struct settings accepted(const tutti_config *config)
{
	struct settings settings;
	struct error error;

	cr_assert_eq(net_configure(&settings, config, &error), TUTTI_OK, "%s", error.text);
	return settings;
}

static struct error refused(const tutti_config *config, tutti_status status, const char *part)
{
	struct settings settings;
	struct error error;

	cr_assert_eq(net_configure(&settings, config, &error), status, "wanted '%s'", part);
	cr_assert_eq(error.status, status);
	ASSERT_HAS(error.text, part);
	return error;
}

static void assert_key(struct settings settings, const char *token)
{
	cr_assert_str_eq(settings.token, token);
}

static void set_all_variables(void)
{
	setenv("RANK", " 2 ", 1);
	setenv("WORLD_SIZE", "\t04\n", 1);
	setenv("MASTER_ADDR", " [::1] ", 1);
	setenv("MASTER_PORT", "29500\r", 1);
	setenv("TUTTI_TRANSPORT", " TCP", 1);
	setenv("TUTTI_LOOP", "Epoll ", 1);
	setenv("TUTTI_PROGRESS", "CALLER", 1);
	setenv("TUTTI_ENCRYPT", " False", 1);
	setenv("TUTTI_IFNAME", " LO ", 1);
	setenv("TUTTI_ADDRESS", " Node7 ", 1);
	setenv("TUTTI_PORTS", " 50000 - 50099", 1);
	setenv("TUTTI_TIMEOUT", " 2 S ", 1);
	setenv("TUTTI_TOKEN", " Open Sesame\n", 1);
}

Test(settings, with_nothing_set_it_is_a_world_of_one)
{
	setenv("RANK", "", 1);
	setenv("TUTTI_LOOP", "  ", 1);

	struct settings s = accepted(NULL);
	cr_assert(s.rank == 0 && s.size == 1 && s.timeout_ms == 600000 && !s.interfaces.count);
	cr_assert(s.transport == TUTTI_TRANSPORT_AUTO && s.loop == TUTTI_LOOP_AUTO);
	cr_assert_eq(s.progress, TUTTI_PROGRESS_THREAD);
	assert_key(s, "");
	setenv("WORLD_SIZE", "1", 1);
	cr_assert_eq(accepted(NULL).rank, 0);
}

Test(settings, variables_may_have_any_case_and_stray_spaces)
{
	set_all_variables();

	struct settings s = accepted(TUTTI_CONFIG(.master_addr = ""));
	cr_assert(s.rank == 2 && s.size == 4 && s.master_port == 29500 && s.timeout_ms == 2000);
	cr_assert(s.transport == TUTTI_TRANSPORT_TCP && s.loop == TUTTI_LOOP_EPOLL);
	cr_assert_eq(s.progress, TUTTI_PROGRESS_CALLER);
	cr_assert_eq(s.encrypt, TUTTI_ENCRYPT_OFF);
	cr_assert_str_eq(s.master_addr, "::1");
	cr_assert_str_eq(s.interfaces.names[0], "lo");
	cr_assert_str_eq(s.address, "Node7");
	cr_assert(s.ports.first == 50000 && s.ports.last == 50099);
	assert_key(s, "Open Sesame");
}

Test(settings, each_field_wins_over_its_variable_even_a_bad_one)
{
	set_all_variables();
	setenv("TUTTI_IFNAME", "no such thing", 1);

	struct settings s =
		accepted(TUTTI_CONFIG(.rank = 0, .world_size = 2, .master_addr = "node-0.job_7",
				      .master_port = 1, .transport = TUTTI_TRANSPORT_SHM,
				      .loop = TUTTI_LOOP_URING, .progress = TUTTI_PROGRESS_THREAD,
				      .ifname = "lo", .timeout_ms = 7, .token = "x"));
	cr_assert(s.rank == 0 && s.size == 2 && s.master_port == 1 && s.timeout_ms == 7);
	cr_assert(s.transport == TUTTI_TRANSPORT_SHM && s.loop == TUTTI_LOOP_URING);
	cr_assert_eq(s.progress, TUTTI_PROGRESS_THREAD);
	cr_assert_str_eq(s.master_addr, "node-0.job_7");
	assert_key(s, "x");
}

Test(settings, a_config_from_an_older_release_lacks_the_later_fields)
{
	tutti_config config = {.size = offsetof(tutti_config, token), .token = "not read"};

	assert_key(accepted(&config), "");
	config.size = 0;
	refused(&config, TUTTI_INVALID, "config->size is 0");
}

Test(settings, timeouts_take_units_and_fractions)
{
	static const struct {
		const char *text;
		int64_t ms;
	} cases[] = {
		{"30", 30000},
		{"500ms", 500},
		{"0.25", 250},
		{".5s", 500},
		{"1.1 s", 1100},
		{"2m", 120000},
		{"1.5MIN", 90000},
		{"2h", 7200000},
		{"0.001ms", 1},
		{"3 seconds", 3000},
		{"Forever", TUTTI_FOREVER},
		{"99999999999999999999999h", TUTTI_FOREVER},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		setenv("TUTTI_TIMEOUT", cases[i].text, 1);
		cr_assert_eq(accepted(NULL).timeout_ms, cases[i].ms, "%s", cases[i].text);
	}
	cr_assert_eq(accepted(TUTTI_CONFIG(.timeout_ms = TUTTI_FOREVER)).timeout_ms, TUTTI_FOREVER);
	cr_assert_eq(accepted(TUTTI_CONFIG(.timeout_ms = INT64_MAX)).timeout_ms, TUTTI_FOREVER);
}

Test(settings, the_backend_and_its_pinned_memory_are_read)
{
	cr_assert(accepted(NULL).backend == TUTTI_BACKEND_AUTO);
	setenv("TUTTI_BACKEND", " NCCL ", 1);
	setenv("TUTTI_PINNED_LIMIT", "2 GiB", 1);
	cr_assert(accepted(NULL).backend == TUTTI_BACKEND_NCCL);
	cr_assert_eq(accepted(NULL).pinned_limit, (size_t)2 << 30);

	struct settings s =
		accepted(TUTTI_CONFIG(.backend = TUTTI_BACKEND_STAGING, .pinned_limit_mib = 3));
	cr_assert(s.backend == TUTTI_BACKEND_STAGING && s.pinned_limit == 3 << 20);
}

Test(settings, a_bad_variable_is_named_with_what_is_accepted)
{
	static const char *const cases[][3] = {
		{"RANK", "-1", "RANK is '-1'; it must be a whole number from 0 to 65535"},
		{"RANK", "1x", "whole number"},
		{"RANK", "4", "rank 4 is outside the world: WORLD_SIZE is 4"},
		{"RANK", "", "WORLD_SIZE is 4 but RANK is not set"},
		{"WORLD_SIZE", "", "RANK is 2 but WORLD_SIZE is not set"},
		{"WORLD_SIZE", "0", "from 1 to 65536"},
		{"WORLD_SIZE", "65537", "from 1 to 65536"},
		{"WORLD_SIZE", "18446744073709551620", "from 1 to 65536"},
		{"MASTER_ADDR", "", "MASTER_ADDR is not set"},
		{"MASTER_ADDR", "node7:29500", "without a port"},
		{"MASTER_ADDR", "[::1]:29500", "without a port"},
		{"MASTER_ADDR", "[node7]", "IPv6 address"},
		{"MASTER_ADDR", "[", "IPv6 address"},
		{"MASTER_ADDR", "10.0.0.256", "IPv6 address"},
		{"MASTER_ADDR", "a\nb%s", "'a?b%s'"},
		{"MASTER_PORT", "", "MASTER_PORT is not set"},
		{"MASTER_PORT", "0", "from 1 to 65535"},
		{"MASTER_PORT", "65536", "from 1 to 65535"},
		{"TUTTI_TRANSPORT", "smh",
		 "'smh'; the accepted values are auto, shm, tcp, mpi, ofi and"},
		{"TUTTI_HOST_TIMEOUT", "1.9s", "from 2s to 8h"},
		{"TUTTI_HOST_TIMEOUT", "forever", "from 2s to 8h"},
		{"TUTTI_LOOP", "poll", "auto, uring and epoll"},
		{"TUTTI_ENCRYPT", "tls", "on and off"},
		{"TUTTI_BACKEND", "host", "auto, staging"},
		{"TUTTI_BACKEND", "gloo", "auto, staging"},
		{"TUTTI_PINNED_LIMIT", "536870912", "MiB or GiB"},
		{"TUTTI_PINNED_LIMIT", "1025G", "up to 1024GiB"},
		{"TUTTI_PINNED_LIMIT", "1.5GiB", "whole number"},
		{"TUTTI_PROGRESS", "1", "thread and caller"},
		{"TUTTI_IFNAME", "no-such-interface", "this host's interfaces are lo"},
		{"TUTTI_IFNAME", "lo, absent0", "there is no 'absent0'"},
		{"TUTTI_IFNAME", ",", "this host's interfaces are lo"},
		{"TUTTI_IFNAME", "lo,lo,lo,lo,lo,lo,lo,lo,lo", "at most 8 interfaces"},
		{"TUTTI_ADDRESS", "node7:5000", "without a port"},
		{"TUTTI_ADDRESS", "0.0.0.0", "wildcard or link-local"},
		{"TUTTI_ADDRESS", "fe80::1", "wildcard or link-local"},
		{"TUTTI_PORTS", "0-10", "such as 50000-50099"},
		{"TUTTI_PORTS", "20-10", "such as 50000-50099"},
		{"TUTTI_PORTS", "10-65536", "such as 50000-50099"},
		{"TUTTI_PORTS", "10-", "such as 50000-50099"},
		{"TUTTI_PORTS", "10,20", "such as 50000-50099"},
		{"TUTTI_TIMEOUT", "0", "above zero"},
		{"TUTTI_TIMEOUT", "-5", "above zero"},
		{"TUTTI_TIMEOUT", "ms", "such as 500ms"},
		{"TUTTI_TIMEOUT", "5 parsecs", "such as 500ms"},
		{"TUTTI_TIMEOUT", "nan", "such as 500ms"},
	};

	for (size_t i = 0; i < LENGTH(cases); i++) {
		start_without_variables();
		set_all_variables();
		setenv(cases[i][0], cases[i][1], 1);

		struct error error = refused(NULL, TUTTI_INVALID, cases[i][2]);
		ASSERT_HAS(error.text, cases[i][0]);
	}
}

Test(settings, a_bad_field_is_named)
{
	refused(TUTTI_CONFIG(.rank = -3, .world_size = 2), TUTTI_INVALID, "config->rank is '-3'");
	refused(TUTTI_CONFIG(.world_size = -2), TUTTI_INVALID, "config->world_size is '-2'");
	refused(TUTTI_CONFIG(.loop = 4), TUTTI_INVALID, "config->loop is '4'");
	refused(TUTTI_CONFIG(.elastic = 3), TUTTI_INVALID, "config->elastic is '3'");
	refused(TUTTI_CONFIG(.progress = 99), TUTTI_INVALID, "config->progress is '99'");
	refused(TUTTI_CONFIG(.timeout_ms = -2), TUTTI_INVALID, "config->timeout_ms is '-2ms'");
}

Test(settings, the_mpi_transport_leaves_the_ranks_to_mpi)
{
	int comm = 0;

	refused(TUTTI_CONFIG(.mpi_comm = &comm), TUTTI_INVALID, "the transport is not mpi");
	setenv("TUTTI_TRANSPORT", "MPI", 1);
	cr_assert_eq(accepted(NULL).rank, NO_RANK);
	cr_assert_eq(accepted(TUTTI_CONFIG(.world_size = 1)).transport, TUTTI_TRANSPORT_AUTO);
	cr_assert_str_eq(accepted(TUTTI_CONFIG(.mpi_plugin = " OpenMPI ")).mpi_plugin, "openmpi");
	refused(TUTTI_CONFIG(.mpi_plugin = "lam"), TUTTI_INVALID, "openmpi, mpich or the path");
}

Test(settings, long_values_are_refused_and_a_token_is_never_shown)
{
	char text[1026] = "";

	memset(text, 'q', 255);
	cr_assert_str_eq(accepted(TUTTI_CONFIG(.master_addr = text)).master_addr, text);
	text[255] = 'q';
	refused(TUTTI_CONFIG(.master_addr = text), TUTTI_INVALID, "at most 255");
	memset(text, 'q', 1024);
	assert_key(accepted(TUTTI_CONFIG(.token = text)), text);
	text[1024] = 'q';

	struct error error = refused(TUTTI_CONFIG(.token = text), TUTTI_INVALID, "limit is 1024");
	cr_assert_null(strchr(error.text, 'q'));
}

Test(settings, the_quotes_of_an_env_file_are_no_part_of_a_value)
{
	setenv("TUTTI_TOKEN", "\"Open Sesame\"", 1);
	setenv("TUTTI_TIMEOUT", " ' 2s ' ", 1);
	setenv("RANK", "\"\"", 1);
	assert_key(accepted(NULL), "Open Sesame");
	cr_assert_eq(accepted(NULL).timeout_ms, 2000);
}

Test(settings, words_for_off_and_on_are_taken_for_no_name)
{
	static const char *const off[] = {"0", "Off", "FALSE", "no", "none", "'off'"};

	for (size_t i = 0; i < LENGTH(off); i++) {
		cr_assert_str_empty(accepted(TUTTI_CONFIG(.trace = off[i])).trace);
		cr_assert_str_empty(accepted(TUTTI_CONFIG(.address = off[i])).address);
		refused(TUTTI_CONFIG(.token = off[i]), TUTTI_INVALID, "and so no secret");
		setenv("TUTTI_LOG", off[i], 1);
		cr_assert_eq(accepted(NULL).log.level, TUTTI_LOG_OFF);
	}
	refused(TUTTI_CONFIG(.trace = "1"), TUTTI_INVALID, "it must be a directory");
	refused(TUTTI_CONFIG(.trace = "True"), TUTTI_INVALID, "it must be a directory");
	cr_assert_str_eq(accepted(TUTTI_CONFIG(.trace = "./off")).trace, "./off");
}

Test(settings, what_a_shell_should_have_expanded_is_expanded_or_refused)
{
	setenv("HOME", "/home/me", 1);
	cr_assert_str_eq(accepted(TUTTI_CONFIG(.trace = "~/traces")).trace, "/home/me/traces");
	cr_assert_str_eq(accepted(TUTTI_CONFIG(.mpi_plugin = "~/a.so")).mpi_plugin,
			 "/home/me/a.so");
	refused(TUTTI_CONFIG(.trace = "~you/traces"), TUTTI_INVALID, "write the path in full");
	refused(TUTTI_CONFIG(.trace = "$HOME/traces"), TUTTI_INVALID, "write the path in full");
	refused(TUTTI_CONFIG(.job = "${SLURM_JOB_ID}"), TUTTI_INVALID, "every job would have");
	refused(TUTTI_CONFIG(.token = "$(openssl rand -hex 32)"), TUTTI_INVALID, "no secret");
	assert_key(accepted(TUTTI_CONFIG(.token = "$x9!q")), "$x9!q");
}

Test(settings, a_url_may_give_the_rank_and_the_size_as_in_pytorch)
{
	struct settings s = accepted(TUTTI_CONFIG(.url = "file:///a/b?rank=1&world_size=2"));

	cr_assert(s.rank == 1 && s.size == 2);
	cr_assert_str_eq(s.path, "/a/b");
	s = accepted(TUTTI_CONFIG(.url = "tcp://head:7?world_size=3"));
	cr_assert(s.rank == NO_RANK && s.size == 3 && s.master_port == 7);
	refused(TUTTI_CONFIG(.url = "file:///a?rank=x"), TUTTI_INVALID, "only rank and world_size");
	refused(TUTTI_CONFIG(.url = "file:///a?job=1"), TUTTI_INVALID, "only rank and world_size");
	refused(TUTTI_CONFIG(.url = "file:///a?rank=1", .world_size = 2), TUTTI_INVALID,
		"disagrees");
}
