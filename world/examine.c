/* tutti_examine. Each fact is found by trying what init would do, with the same code. */
#include "coll/kernels/kernels.h"
#include "diag/observe.h"
#include "net/bootstrap/kvs/kvs.h"
#include "net/bootstrap/predict_address.h"
#include "net/join.h"
#include "net/transport/connect/connection.h"
#include "net/transport/connect/connectivity.h"
#include "net/transport/shm/tuning.h"
#include "net/transport/table.h"
#include "runtime/base/standard_files.h"
#include "runtime/future/callbacks.h"
#include "runtime/loop/poller.h"
#include "world/init.h"

#include <errno.h>
#include <ifaddrs.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIREWALL \
	"let TCP through between the hosts, at least on a range of ports that you set in " \
	"TUTTI_PORTS, or choose another network with TUTTI_IFNAME"

enum {
	SPARE_DESCRIPTORS = 32 /* beside rank 0's one for each rank */
};

struct examiner {
	struct settings settings;
	tutti_finding_callback *report;
	void *arg;
};

PRINTF(4, 5)
static void note(const struct examiner *e, const char *topic, const char *advice,
		 const char *format, ...)
{
	struct error fact;
	va_list args;

	va_start(args, format);
	error_vset(&fact, TUTTI_OK, format, args);
	va_end(args);
	e->report(&(tutti_finding){topic, fact.text, advice, -1}, e->arg);
}

/* Without `advice`, the part of the error's text after a semicolon is the advice. */
static tutti_status note_error(const struct examiner *e, const char *topic, const char *advice,
			       const struct error *error)
{
	const char *own = advice ? NULL : strstr(error->text, "; ");

	note(e, topic,
	     advice ? advice
	     : own  ? own + 2
		    : "change that setting, or unset it",
	     "%.*s", own ? (int)(own - error->text) : ERROR_TEXT_SIZE, error->text);
	return error->status;
}

static void examine_launcher(const struct examiner *e)
{
	const struct settings *settings = &e->settings;
	struct error place = {0};

	if (settings->size == 1) {
		note(e, "launcher", NULL, "%s: this process is a world of one",
		     settings->launcher ? settings->launcher : "none");
		return;
	}
	if (settings->rank == NO_RANK)
		error_append(&place, "one of %d ranks", settings->size);
	else
		error_append(&place, "rank %d of %d", settings->rank, settings->size);
	if (settings->sole_transport)
		error_append(&place, ", which meet through %s", settings->sole_transport->title);
	else if (settings->kvs == &kvs_user_store || settings->kvs == &kvs_broadcast)
		error_append(&place, ", which meet through a store or a broadcast");
	else if (settings->kvs)
		error_append(&place, ", which meet through the launcher");
	else
		error_append(&place, ", which meet at %s port %d", settings->master_addr,
			     settings->master_port);
	note(e, "launcher", NULL, "%s: this is %s",
	     settings->launcher ? settings->launcher : "tutti run, or variables", place.text);
}

static const char *advice_on_uring(int code)
{
	if (code == EPERM || code == EACCES)
		return "allow it in the container's seccomp profile and in the sysctl "
		       "kernel.io_uring_disabled, or set TUTTI_LOOP=epoll, which has every feature";
	if (code == ENOMEM)
		return "raise the limit on locked memory with ulimit -l, or set TUTTI_LOOP=epoll, "
		       "which has every feature";
	return "use Linux 5.11 or later, outside a sandbox, or set TUTTI_LOOP=epoll, which has "
	       "every feature";
}

static void examine_loop(const struct examiner *e)
{
	tutti_loop asked = e->settings.loop;
	struct error why;
	struct poller ring;

	if (asked == TUTTI_LOOP_EPOLL) {
		note(e, "loop", NULL, "epoll, as TUTTI_LOOP asks");
		return;
	}

	int code = poller_uring.open(&ring, false);
	if (code) {
		error_system(&why, code, "%s io_uring",
			     asked == TUTTI_LOOP_URING ? "none: the kernel refuses the required"
						       : "epoll, because the kernel refuses");
		note_error(e, "loop", advice_on_uring(code), &why);
		return;
	}
	poller_uring.close(&ring);
	note(e, "loop", NULL, "io_uring, %s",
	     asked == TUTTI_LOOP_URING ? "as TUTTI_LOOP asks" : "because the kernel allows it");
}

/* Returns advice, with the error set, or NULL if ranks can share memory. */
static const char *try_shared_memory(struct error *error)
{
	struct endpoint endpoint = {0};
	struct heap heap;
	int code = heap_open(&heap);

	if (code) {
		error_system(error, code, "none, so links within the host use TCP: memfd_create");
		return "allow memfd_create and file seals in the container's profile";
	}
	code = heap_grow(&heap, SHM_SLOTS * SHM_SLOT_BYTES + 2 * SHM_RING_BYTES);
	heap_close(&heap);
	if (code) {
		error_system(error, code,
			     "none, so links within the host use TCP: a shared file cannot grow");
		return "raise the limit with ulimit -f";
	}
	auth_random(&endpoint.nonce, sizeof(endpoint.nonce));

	int fd = local_socket(&endpoint, true);
	if (fd < 0) {
		error_system(error, -fd, "none, so links within the host use TCP: a Unix socket");
		return "allow abstract Unix sockets in the container's profile";
	}
	close(fd);
	return NULL;
}

static void examine_shared_memory(const struct examiner *e)
{
	tutti_transport transport = e->settings.transport;
	struct error error;

	if (transport != TUTTI_TRANSPORT_AUTO && transport != TUTTI_TRANSPORT_SHM &&
	    transport != TUTTI_TRANSPORT_OFI) {
		note(e, "shared memory", NULL, "not used, as TUTTI_TRANSPORT asks");
		return;
	}

	const char *advice = try_shared_memory(&error);
	if (advice) {
		note_error(e, "shared memory", advice, &error);
		return;
	}

	int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	if (self >= 0)
		close(self);
	note(e, "shared memory", self < 0 ? "use Linux 5.3 or later, and allow pidfd_open" : NULL,
	     "sealed memfd over Unix sockets, with tutti_alloc memory read in place, %s",
	     self < 0 ? "but without pidfd: a rank's child can hide its death" : "and pidfd");
}

static void examine_kernels(const struct examiner *e)
{
	bool plain = strcmp(kernel_set_name(), "portable") == 0;

	note(e, "kernels",
	     plain ? "reductions are faster with AVX2 or NEON; a virtual machine may need the "
		     "host's CPU model passed through"
		   : NULL,
	     "%s", kernel_set_name());
}

static void examine_descriptors(const struct examiner *e)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
	    limit.rlim_cur < (rlim_t)e->settings.size + SPARE_DESCRIPTORS)
		note(e, "descriptors", "raise the limit with ulimit -n",
		     "%llu at most, and rank 0 needs one for each of %d ranks",
		     (unsigned long long)limit.rlim_cur, e->settings.size);
}

/* getifaddrs lists each interface once without an IP address, and once for each that it has. */
static void note_interface(const struct examiner *e, const struct ifaddrs *all,
			   const struct ifaddrs *one)
{
	const struct interfaces *listed = &e->settings.interfaces;
	bool running = one->ifa_flags & IFF_RUNNING, is_listed = false;
	struct error addresses = {0};

	for (unsigned i = 0; i < listed->count; i++)
		is_listed |= strcmp(listed->names[i], one->ifa_name) == 0;
	for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
		const union address *address = (const union address *)(void *)at->ifa_addr;

		if (address && address_can_be_shared(address) &&
		    !strcmp(at->ifa_name, one->ifa_name))
			error_append(&addresses, " %s", address_host_text(address).text);
	}
	if (addresses.text[0] || is_listed)
		note(e, "interface",
		     is_listed && !running ? "bring it up and check its cable, or take it out of "
					     "TUTTI_IFNAME"
					   : NULL,
		     "%s:%s%s", one->ifa_name, addresses.text[0] ? addresses.text : " no address",
		     running ? "" : ", not connected");
}

static void examine_interfaces(const struct examiner *e)
{
	struct ifaddrs *all;
	struct error error;

	if (getifaddrs(&all)) {
		error_system(&error, errno, "cannot list them");
		note_error(e, "interface", "allow netlink sockets in the container's profile",
			   &error);
		return;
	}
	for (const struct ifaddrs *at = all; at; at = at->ifa_next)
		if (!at->ifa_addr || at->ifa_addr->sa_family == AF_PACKET)
			note_interface(e, all, at);
	freeifaddrs(all);
}

static void examine_address(const struct examiner *e)
{
	char text[TUTTI_ADDRESS_MAX];
	union address address;
	struct error error;

	if (e->settings.transport == TUTTI_TRANSPORT_SHM ||
	    e->settings.transport == TUTTI_TRANSPORT_MPI)
		note(e, "address", NULL, "none, as TUTTI_TRANSPORT asks");
	else if (address_predict(&e->settings, text, &error) != TUTTI_OK)
		note_error(e, "address", "check MASTER_ADDR, TUTTI_IFNAME and TUTTI_ADDRESS",
			   &error);
	else if (!text[0])
		note(e, "address", NULL, "the one from which it reaches rank 0");
	else if (!address_parse(&address, text, 0))
		note(e, "address", NULL, "%s", text);
	else
		note(e, "address", NULL, "%s%s", text,
		     address_is_wildcard(&address)   ? ", which is all of them, on rank 0's host"
		     : address_is_loopback(&address) ? ", so all ranks must be on this host"
						     : "");
}

static void note_transport(const char *topic, const struct error *finding, void *examiner)
{
	if (finding->status)
		note_error(examiner, topic, NULL, finding);
	else
		note(examiner, topic, NULL, "%s", finding->text);
}

static void note_paths(const struct examiner *e, const struct connectivity *connectivity)
{
	for (const struct probe *at = connectivity->probes;
	     at < connectivity->probes + connectivity->count; at++) {
		bool no_way = at->code == ENETUNREACH || at->code == EAFNOSUPPORT;
		struct error fact;

		if (!at->code)
			continue;
		error_system(&fact, at->code, "blocked from rank %d to rank %d (%s) at %s",
			     connectivity->rank, at->rank, at->endpoint.hostname,
			     address_text(&at->endpoint.tcp).text);
		e->report(&(tutti_finding){"path", fact.text,
					   no_way ? "add a route, or choose a network that all "
						    "hosts share with TUTTI_IFNAME"
						  : FIREWALL,
					   at->rank},
			  e->arg);
	}
}

static tutti_status join(struct examiner *e, tutti_group **world)
{
	struct connectivity connectivity = {0};

	e->settings.connectivity = e->settings.sole_transport ? NULL : &connectivity;
	e->settings.trace[0] = '\0';
	/* A running job must not admit this process, whose calls would not match its own. */
	e->settings.elastic = TUTTI_ELASTIC_OFF;

	tutti_status status = init_with(&e->settings, world);
	struct error error = *error_last();
	note_paths(e, &connectivity);
	if (status != TUTTI_OK && connectivity.done)
		note_error(e, "init", "open the paths that this or another rank finds blocked",
			   &error);
	else if (status == TUTTI_TIMEOUT && !e->settings.sole_transport)
		note_error(e, "init",
			   "if all ranks have started, a path to rank 0 is blocked: " FIREWALL,
			   &error);
	else if (status != TUTTI_OK)
		note_error(e, "init",
			   strstr(error.text, "; ") ? NULL : "see what the other ranks report",
			   &error);
	memory_free(connectivity.probes);
	*error_last() = error;
	return status;
}

tutti_status tutti_examine(const tutti_config *config, tutti_finding_callback *report, void *arg,
			   tutti_group **world)
{
	struct examiner e = {.report = report, .arg = arg};
	struct error error = {TUTTI_OK, ""};

	if (world)
		*world = NULL;
	if (!report || callbacks_inside())
		return error_set(error_last(), TUTTI_INVALID,
				 report ? "a callback cannot call tutti_examine, which blocks"
					: "tutti_examine: report is NULL");
	standard_files_reserve();

	bool valid = net_configure(&e.settings, config, &error) == TUTTI_OK &&
		     observe_check(&e.settings, &error) == TUTTI_OK &&
		     (!world || net_prepare(&e.settings, &error) == TUTTI_OK);
	if (!valid)
		note_error(&e, "settings", NULL, &error);
	else if (e.settings.size)
		examine_launcher(&e);
	examine_loop(&e);
	examine_shared_memory(&e);
	examine_kernels(&e);
	examine_descriptors(&e);
	examine_interfaces(&e);
	if (valid)
		examine_address(&e);
	TRANSPORTS_EACH(row, transports, examine)
		(*row)->examine(&e.settings, note_transport, &e);
	if (!valid)
		return error_set(error_last(), error.status, "%s", error.text);
	return world && e.settings.size > 1 ? join(&e, world) : TUTTI_OK;
}
