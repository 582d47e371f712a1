/* The KVS of PMIx, which Open MPI's mpirun and Slurm's pmix plug-in serve. Its library is loaded on
 * first use, and is never unloaded. */
#include "net/bootstrap/kvs/kvs.h"

#if __has_include(<pmix.h>)
#include "net/bootstrap/kvs/loaded_mpi.h"

#include <dlfcn.h>
#include <errno.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LIBRARY "libpmix.so.2"
#define KEY "tutti.notice" /* all releases use this key, so that they can tell that they differ */
#define ADVICE "; set MASTER_ADDR and MASTER_PORT to meet without PMIx"

struct pmix_calls {
	__typeof__(PMIx_Init) *init;
	__typeof__(PMIx_Finalize) *finalize;
	__typeof__(PMIx_Put) *put;
	__typeof__(PMIx_Commit) *commit;
	__typeof__(PMIx_Fence_nb) *fence;
	__typeof__(PMIx_Get) *get;
	__typeof__(PMIx_Error_string) *error_string;
};

static const char *const call_names[] = {"PMIx_Init",        "PMIx_Finalize", "PMIx_Put",
					 "PMIx_Commit",      "PMIx_Fence_nb", "PMIx_Get",
					 "PMIx_Error_string"};

_Static_assert(sizeof(struct pmix_calls) == sizeof(call_names), "a name for each call");

struct pmix {
	struct kvs kvs;
	struct pmix_calls calls;
	bool connected; /* it holds a reference to the session */
	pmix_proc_t self;
	pmix_info_t collect;
	struct watch fence; /* the outcome of the fence arrives here */
};

static bool load(struct pmix *pmix)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
	void *calls[LENGTH(call_names)];
	size_t found = 0;

	while (library && found < LENGTH(calls) &&
	       (calls[found] = dlsym(library, call_names[found])))
		found++;
	if (found == LENGTH(calls))
		memcpy(&pmix->calls, calls, sizeof(calls));
	else
		error_set(&pmix->kvs.error, TUTTI_UNSUPPORTED,
			  "under %s, Tutti needs " LIBRARY " (%s); add its folder to "
			  "LD_LIBRARY_PATH, or set MASTER_ADDR and MASTER_PORT to meet without it",
			  pmix->kvs.settings->launcher, dlerror());
	if (library)
		dlclose(library);
	return found == LENGTH(calls);
}

static bool check(struct pmix *pmix, const char *call, int status)
{
	if (status)
		error_set(&pmix->kvs.error, TUTTI_SYSTEM, "%s has failed under %s: %s" ADVICE, call,
			  pmix->kvs.settings->launcher, pmix->calls.error_string(status));
	return status == 0;
}

static bool put_id(struct pmix *pmix)
{
	pmix_value_t value = {PMIX_STRING, .data.string = pmix->kvs.text};

	return check(pmix, "PMIx_Put", pmix->calls.put(PMIX_GLOBAL, (pmix_key_t){KEY}, &value));
}

/* What PMIx returns comes from malloc. */
static void read_id(struct pmix *pmix)
{
	pmix_proc_t first = pmix->self;
	pmix_value_t *value = NULL;

	first.rank = 0;
	if (!check(pmix, "PMIx_Get", pmix->calls.get(&first, (pmix_key_t){KEY}, NULL, 0, &value)))
		return;
	if (value->type == PMIX_STRING && value->data.string) {
		kvs_set_text(&pmix->kvs, value->data.string, strlen(value->data.string));
		free(value->data.string);
	}
	free(value);
}

static void close_pmix(struct kvs *kvs)
{
	struct pmix *pmix = OWNER(kvs, struct pmix, kvs);

	watch_close(kvs->loop, &pmix->fence);
	if (pmix->connected)
		pmix->calls.finalize(NULL, 0);
	pmix->connected = false;
}

/* Runs on a PMIx thread, perhaps after the KVS has been freed, so it gets only a descriptor. */
static void on_fence_done(int status, void *descriptor)
{
	int fd = (int)(intptr_t)descriptor;

	send(fd, &status, sizeof(status), MSG_NOSIGNAL);
	close(fd);
}

static void on_fence_end(struct watch *watch, unsigned events)
{
	struct pmix *pmix = OWNER(watch, struct pmix, fence);
	int status;

	(void)events;
	if (recv(watch->fd, &status, sizeof(status), 0) != sizeof(status))
		return;
	if (check(pmix, "PMIx_Fence", status) && !pmix->kvs.is_root)
		read_id(pmix);
	close_pmix(&pmix->kvs);
	kvs_report(&pmix->kvs);
}

/* Starts a non-blocking fence, so that init's deadline holds. Returns 0 or an errno. */
static int start_fence(struct pmix *pmix)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return errno;

	int code = socket_watch(pmix->kvs.loop, &pmix->fence, ends[0], POLLIN, on_fence_end);
	if (code) {
		close(ends[1]);
		return code;
	}

	void *descriptor = (void *)(intptr_t)ends[1];
	pmix->collect = (pmix_info_t){PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};

	int status = pmix->calls.fence(NULL, 0, &pmix->collect, 1, on_fence_done, descriptor);
	if (status)
		on_fence_done(status == PMIX_OPERATION_SUCCEEDED ? 0 : status, descriptor);
	return 0;
}

/* PMIx counts references, so this drops only the one that was kept. */
static void end_kept_session(void)
{
	__typeof__(PMIx_Finalize) *finalize = dlsym(RTLD_DEFAULT, "PMIx_Finalize");

	finalize(NULL, 0);
}

static void open_pmix(struct kvs *kvs)
{
	struct pmix *pmix = OWNER(kvs, struct pmix, kvs);

	pmix->connected =
		load(pmix) && check(pmix, "PMIx_Init", pmix->calls.init(&pmix->self, NULL, 0));
	if (pmix->connected && (!kvs->is_root || put_id(pmix)) &&
	    check(pmix, "PMIx_Commit", pmix->calls.commit())) {
		int code = start_fence(pmix);

		if (code)
			error_system(&kvs->error, code, "cannot wait for PMIx");
	}
	if (pmix->connected && session_keep_for_mpi(end_kept_session))
		pmix->connected = false;
	if (kvs->error.status)
		kvs_report(kvs);
}

static void explain_pmix(const struct kvs *kvs, struct error *error)
{
	error_append(error, "not all ranks of %s have called tutti_init", kvs->settings->launcher);
}

const struct kvs_class kvs_pmix = {sizeof(struct pmix), ID_PRIVATE, .open = open_pmix,
				   .close = close_pmix, .explain = explain_pmix};
#else
static void open_pmix(struct kvs *kvs)
{
	error_set(
		&kvs->error, TUTTI_UNSUPPORTED,
		"Tutti was built without pmix.h, which it needs under %s; install libpmix-dev and "
		"build it again, or set MASTER_ADDR and MASTER_PORT",
		kvs->settings->launcher);
	kvs_report(kvs);
}

const struct kvs_class kvs_pmix = {sizeof(struct kvs), ID_PRIVATE, .open = open_pmix};
#endif
