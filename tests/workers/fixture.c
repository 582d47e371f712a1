/* The workers of the tests, and the master's shorthand. */
#include "tests/workers/fixture.h"

#include <stdlib.h>
#include <string.h>

struct fixture fixture;

static tutti_status echo(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)arg;
	return tutti_call_return(call, in, bytes);
}

struct log {
	char text[4096];
	size_t length;
};

static tutti_status append(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	struct log *log = arg;

	CHECK(bytes <= sizeof(log->text) - log->length);
	memcpy(log->text + log->length, in, bytes);
	log->length += bytes;
	return bytes ? TUTTI_OK : tutti_call_return(call, log->text, log->length);
}

static tutti_status fail(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)bytes, (void)arg;
	return tutti_call_fail(call, TUTTI_SYSTEM, in);
}

static tutti_status shrug(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)call, (void)arg;
	return bytes ? *(const tutti_status *)in : TUTTI_UNSUPPORTED;
}

static tutti_status square(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	int32_t *values = tutti_call_buffer(call, *(const tutti_handle *)in, &bytes);

	(void)arg;
	if (!values)
		return tutti_call_fail(call, TUTTI_INVALID, "no such buffer here");
	for (size_t i = 0; i < bytes / sizeof(*values); i++)
		values[i] *= values[i];
	return TUTTI_OK;
}

static tutti_status block(tutti_call *call, const void *in, size_t bytes, void *world)
{
	gate_open(GATE_ENTERED);
	tutti_await(
		tutti_recv(world, NULL, 0, TUTTI_U8, fixture.master, 1, NULL)); /* or it is lost */
	return tutti_call_return(call, in, bytes);
}

static tutti_status die(tutti_call *call, const void *in, size_t bytes, void *arg)
{
	(void)call, (void)in, (void)bytes, (void)arg;
	kill_rank(this_rank());
	return TUTTI_OK;
}

static tutti_status talk(tutti_call *call, const void *in, size_t bytes, void *world)
{
	int32_t value;

	(void)call, (void)in, (void)bytes;
	CHECK_EQ(tutti_pending(world, NULL, 0), 0);
	CHECK_AWAIT(tutti_recv(world, &value, 1, TUTTI_I32, fixture.master, 0, NULL));
	return tutti_await(tutti_allreduce(world, &value, &value, 1, TUTTI_I32, TUTTI_SUM, NULL));
}

void fixture_run(tutti_group *world)
{
	struct log log = {0};
	const tutti_function functions[] = {
		{"echo", echo, NULL},   {"append", append, &log}, {"fail", fail, NULL},
		{"shrug", shrug, NULL}, {"square", square, NULL}, {"block", block, world},
		{"die", die, NULL},     {"talk", talk, world},
	};
	tutti_master *master;

	if (tutti_rank(world) == fixture.master) {
		CHECK_OK(tutti_master_open(world, &master));
		fixture.lead(world, master);
		return;
	}
	CHECK_STATUS(tutti_serve(world, fixture.master, functions, LENGTH(functions)),
		     fixture.served);
	gate_open(GATE_SERVED);
	/* No worker's goodbye may be what frees another. */
	if (fixture.served != TUTTI_OK)
		gate_wait_driving(world, GATE_SERVED, job_size() - 1);
}

tutti_handle fixture_buffer(tutti_master *master, int worker, const void *data, size_t bytes)
{
	tutti_handle buffer;

	tutti_release(tutti_master_create(master, worker, bytes, &buffer, NULL));
	tutti_release(tutti_master_write(master, buffer, 0, data, bytes, NULL));
	return buffer;
}

tutti_future *fixture_call(tutti_master *master, int worker, const char *function)
{
	return tutti_master_call(master, worker, function, NULL, 0, NULL, 0, NULL, NULL);
}

void fixture_unblock(tutti_group *world, int worker)
{
	CHECK_AWAIT(tutti_send(world, NULL, 0, TUTTI_U8, worker, 1, NULL));
}

void fixture_check_buffer(tutti_master *master, tutti_handle buffer, const void *want, size_t bytes)
{
	char *got = malloc(bytes);

	CHECK(got);
	CHECK_AWAIT(tutti_master_read(master, buffer, 0, got, bytes, NULL));
	CHECK(memcmp(got, want, bytes) == 0);
	free(got);
}
