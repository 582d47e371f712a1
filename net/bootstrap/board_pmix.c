/* The board of PMIx, which Open MPI's mpirun and Slurm's pmix plug-in serve. Its library is loaded
 * on first use and stays. The few types here are part of the standard's fixed binary interface, so
 * no header is needed to build. */
#include "net/bootstrap/board.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LIBRARY "libpmix.so.2"
#define KEY "tutti.notice"
#define ADVICE "; set MASTER_ADDR and MASTER_PORT to meet without PMIx"

enum {
	PMIX_TYPE_BOOL = 1,
	PMIX_TYPE_STRING = 3,
	PMIX_SCOPE_GLOBAL = 3,
	PMIX_DONE_AT_ONCE = -157
};

struct pmix_process {
	char space[256];
	uint32_t rank;
};

struct pmix_value {
	uint16_t type;
	union {
		bool flag;
		char *string;
		void *widest[3];
	};
};

struct pmix_info {
	char key[512];
	uint32_t flags;
	struct pmix_value value;
};

struct pmix_calls {
	int (*init)(struct pmix_process *, struct pmix_info *, size_t);
	int (*finalize)(const struct pmix_info *, size_t);
	int (*put)(uint8_t scope, const char *key, struct pmix_value *);
	int (*commit)(void);
	int (*fence)(const struct pmix_process *, size_t, const struct pmix_info *, size_t,
		     void (*done)(int status, void *), void *);
	int (*get)(const struct pmix_process *, const char *key, const struct pmix_info *, size_t,
		   struct pmix_value **);
	const char *(*meaning)(int status);
};

static const char *const call_names[] = {"PMIx_Init",        "PMIx_Finalize", "PMIx_Put",
					 "PMIx_Commit",      "PMIx_Fence_nb", "PMIx_Get",
					 "PMIx_Error_string"};

_Static_assert(sizeof(struct pmix_calls) == sizeof(call_names), "a name for each call");

struct pmix {
	struct board board;
	struct pmix_calls calls;
	bool connected;
	struct pmix_process self;
	struct pmix_info collect;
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
		error_set(&pmix->board.error, TUTTI_UNSUPPORTED,
			  "under %s, Tutti needs " LIBRARY " (%s); add its folder to "
			  "LD_LIBRARY_PATH, or set MASTER_ADDR and MASTER_PORT to meet without it",
			  pmix->board.settings->launcher, dlerror());
	if (library)
		dlclose(library);
	return found == LENGTH(calls);
}

static bool check(struct pmix *pmix, const char *call, int status)
{
	if (status)
		error_set(&pmix->board.error, TUTTI_SYSTEM, "%s has failed under %s: %s" ADVICE,
			  call, pmix->board.settings->launcher, pmix->calls.meaning(status));
	return status == 0;
}

static bool pin(struct pmix *pmix)
{
	struct pmix_value value = {PMIX_TYPE_STRING, .string = pmix->board.text};

	return check(pmix, "PMIx_Put", pmix->calls.put(PMIX_SCOPE_GLOBAL, KEY, &value));
}

/* What PMIx returns comes from malloc. */
static void read_notice(struct pmix *pmix)
{
	struct pmix_process first = pmix->self;
	struct pmix_value *value = NULL;

	first.rank = 0;
	if (!check(pmix, "PMIx_Get", pmix->calls.get(&first, KEY, NULL, 0, &value)))
		return;
	if (value->type == PMIX_TYPE_STRING && value->string) {
		board_set_text(&pmix->board, value->string, strlen(value->string));
		free(value->string);
	}
	free(value);
}

static void close_pmix(struct board *board)
{
	struct pmix *pmix = OWNER(board, struct pmix, board);

	watch_close(board->loop, &pmix->fence);
	if (pmix->connected)
		pmix->calls.finalize(NULL, 0);
	pmix->connected = false;
}

/* Runs on a thread of PMIx's, perhaps after the board is gone, so all it has is a descriptor. */
static void tell_outcome(int status, void *descriptor)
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
	if (check(pmix, "PMIx_Fence", status) && !pmix->board.pins)
		read_notice(pmix);
	close_pmix(&pmix->board);
	board_report(&pmix->board);
}

/* The blocking fence would not keep to the deadline. Returns 0 or an errno. */
static int start_fence(struct pmix *pmix)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends))
		return errno;

	int code = watch_start(pmix->board.loop, &pmix->fence, ends[0], POLLIN, on_fence_end);
	if (code) {
		close(ends[0]);
		close(ends[1]);
		return code;
	}

	void *descriptor = (void *)(intptr_t)ends[1];
	pmix->collect = (struct pmix_info){"pmix.collect", .value = {PMIX_TYPE_BOOL, .flag = true}};

	int status = pmix->calls.fence(NULL, 0, &pmix->collect, 1, tell_outcome, descriptor);
	if (status)
		tell_outcome(status == PMIX_DONE_AT_ONCE ? 0 : status, descriptor);
	return 0;
}

static void open_pmix(struct board *board)
{
	struct pmix *pmix = OWNER(board, struct pmix, board);

	pmix->connected =
		load(pmix) && check(pmix, "PMIx_Init", pmix->calls.init(&pmix->self, NULL, 0));
	if (pmix->connected && (!board->pins || pin(pmix)) &&
	    check(pmix, "PMIx_Commit", pmix->calls.commit())) {
		int code = start_fence(pmix);

		if (code)
			error_system(&board->error, code, "cannot wait for PMIx");
	}
	if (board->error.status)
		board_report(board);
}

static void explain_pmix(const struct board *board, struct error *error)
{
	error_append(error, "not all ranks of %s have called tutti_init",
		     board->settings->launcher);
}

const struct board_class board_pmix = {sizeof(struct pmix), CHANNEL_PRIVATE, .open = open_pmix,
				       .close = close_pmix, .explain = explain_pmix};
