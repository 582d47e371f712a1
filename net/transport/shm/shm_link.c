/* Creates the segment, opens and closes shared-memory links, and watches for a peer's exit. */
#include "net/transport/shm/shm_link.h"

#include "net/transport/shm/shm.h"
#include "net/transport/shm/tuning.h"
#include "runtime/base/standard_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static size_t segment_size(size_t rings)
{
	return sizeof(struct shared) + rings * sizeof(struct ring);
}

static int64_t *tenant_of(const struct shm_link *self)
{
	return &self->shm->tenants[self->out - self->shm->own->rings];
}

static void release(struct shm_link *self)
{
	shm_reclaim(self, self->written);
	*tenant_of(self) = RING_USED;
	list_remove(&self->in_shm);
	watch_close(self->shm->net->loop, &self->socket);
	watch_close(self->shm->net->loop, &self->process);
	memory_free(self);
}

static void on_peer_ended(struct shm_link *self)
{
	(self->theirs ? shm_end : release)(self);
}

static void on_socket(struct watch *watch, unsigned events)
{
	char wake_ups[256];
	ssize_t got = recv(watch->fd, wake_ups, sizeof(wake_ups), MSG_DONTWAIT);

	(void)events;
	if (got == 0 || (got < 0 && errno == ECONNRESET))
		on_peer_ended(OWNER(watch, struct shm_link, socket));
}

static void on_process(struct watch *watch, unsigned events)
{
	(void)events;
	if (poll(&(struct pollfd){.fd = watch->fd, .events = POLLIN}, 1, 0) == 1)
		on_peer_ended(OWNER(watch, struct shm_link, process));
}

/* Watches the peer's pidfd too, since a child that skipped the fork handlers holds the socket. */
static void watch_process(struct shm_link *self)
{
	struct ucred peer = {0};
	socklen_t size = sizeof(peer);

	getsockopt(self->socket.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	standard_files_reserve();

	int fd = peer.pid > 0 && peer.pid != getpid() ? (int)syscall(SYS_pidfd_open, peer.pid, 0)
						      : -1;
	if (fd >= 0 && watch_start(self->shm->net->loop, &self->process, fd, POLLIN, on_process))
		close(fd);
}

static void shm_disown(struct link *link)
{
	((struct shm_link *)link)->out->disowned = true;
}

/* A peer that was expelled while it was stopped may wake up and read on. So its ring, and the slots
 * that it has not read, are released only when it has closed its end too. */
static void shm_close(struct link *link)
{
	struct shm_link *self = (struct shm_link *)link;

	copy_batches_finish(self->shm->net->loop);
	shm_reclaim(self, their_position(self));
	timer_stop(self->shm->net->loop, &self->wake_again);
	munmap((void *)self->theirs, self->their_size);
	self->theirs = NULL;
	if (self->heap)
		munmap((void *)self->heap, self->heap_size);
	close(self->file);
	if (self->has_ended) {
		release(self);
		return;
	}
	*tenant_of(self) = RING_CLOSING;
	list_remove(&self->in_shm);
	list_append(&self->shm->closing, &self->in_shm);
	shutdown(self->socket.fd, SHUT_WR);
}

/* A ring is offered in a handshake, and stays with its peer even if that fails, since the peer may
 * have opened its end. As a last resort it is taken from a peer that has left the peer table. */
static uint32_t find_ring(const struct shm *shm, int32_t identity)
{
	uint32_t vacant = UINT32_MAX;

	for (uint32_t ring = 0; ring < shm->ring_count; ring++) {
		if (shm->tenants[ring] == identity)
			return ring;
		if (shm->tenants[ring] == RING_FRESH || shm->tenants[ring] == RING_USED)
			vacant = MIN(vacant, ring);
	}
	for (uint32_t ring = 0; ring < shm->ring_count && vacant == UINT32_MAX; ring++)
		if (shm->tenants[ring] >= 0 &&
		    net_rank_of(shm->net, (uint64_t)shm->tenants[ring]) < 0)
			vacant = ring;
	return vacant;
}

uint32_t shm_ring_for(struct net *net, int rank)
{
	struct shm *shm = net->shm;
	int32_t identity = net_identity(net, rank);
	uint32_t ring = shm ? find_ring(shm, identity) : UINT32_MAX;

	if (ring == UINT32_MAX)
		return ring;
	if (shm->tenants[ring] != identity && shm->tenants[ring] != RING_FRESH)
		memset(&shm->own->rings[ring], 0, sizeof(struct ring));
	shm->tenants[ring] = identity;
	return ring;
}

static int map_theirs(struct shm_link *self, int file)
{
	int seals = fcntl(file, F_GET_SEALS);
	struct stat status;

	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(file, &status) < 0 ||
	    (uint64_t)status.st_size < self->their_size)
		return EPROTO;

	void *theirs = mmap(NULL, self->their_size, PROT_READ, MAP_SHARED, file, 0);
	if (theirs == MAP_FAILED)
		return errno;
	self->theirs = theirs;
	self->file = file;
	return 0;
}

int shm_link(struct net *net, int rank, int socket, int file, uint32_t ring, struct link **link)
{
	static const struct link_class class = {.name = "shm",
						.immediate_bytes =
							MIN(SHM_SLOT_BYTES, CONTROL_PAYLOAD_MAX),
						.zero_copy_bytes = SHM_ZERO_COPY_BYTES,
						.batches = true,
						.post = shm_post,
						.close = shm_close,
						.push = shm_push,
						.can_keep = shm_can_keep,
						.cancel = shm_cancel,
						.disown = shm_disown,
						.peek = shm_peek,
						.consume = shm_consume,
						.needs_core = shm_needs_core};
	uint32_t own_ring =
		net_same_host(net, net->rank, rank) ? shm_ring_for(net, rank) : UINT32_MAX;

	if (own_ring == UINT32_MAX)
		return EPROTO;

	struct shm_link *self = memory_zalloc(1, sizeof(*self));

	if (!self)
		return ENOMEM;
	self->link.class = &class;
	self->shm = net->shm;
	self->their_size = segment_size((size_t)ring + 1);
	list_init(&self->copies);

	int code = map_theirs(self, file);
	if (!code)
		code = watch_start(net->loop, &self->socket, socket, POLLIN, on_socket);
	if (code) {
		if (self->theirs)
			munmap((void *)self->theirs, self->their_size);
		memory_free(self);
		return code;
	}
	self->out = &net->shm->own->rings[own_ring];
	self->in = &self->theirs->rings[ring];
	watch_process(self);
	list_append(&net->shm->links, &self->in_shm);
	*link = &self->link;
	return 0;
}

/* A page goes to the NUMA node of whoever touches it first, and for a ring that is the peer who
 * polls it. So a rank that is bound to one node asks for that node. It is only a preference. */
static void place_on_node(void *segment, size_t size, unsigned node)
{
	unsigned long mask[16] = {0};

	if (node >= 64 * LENGTH(mask))
		return;
	mask[node / 64] = 1UL << node % 64;
	syscall(SYS_mbind, segment, size, MPOL_PREFERRED, mask, 64 * LENGTH(mask) + 1, 0);
}

int shm_prepare(struct net *net)
{
	uint32_t rings = net->tenancies ? SHM_SPARE_RINGS : 0;

	if (!net->endpoints[net->rank].host)
		return 0;
	for (int rank = 0; rank < net->size; rank++)
		rings += net_same_host(net, net->rank, rank);

	size_t size = segment_size(rings);
	net->heap.first = (size + 2 * MIB - 1) / (2 * MIB) * (2 * MIB);

	/* If this fails, peers reject the file as too short, and both ends use TCP instead. */
	int code = heap_grow(&net->heap, size);
	if (code && net->settings.transport != TUTTI_TRANSPORT_SHM) {
		log_write(&net->settings.log, TUTTI_LOG_INFO,
			  "rank %d cannot grow its shared file to %zu bytes, and uses TCP",
			  net->rank, size);
		return 0;
	}

	struct shm *shm = code ? NULL : memory_zalloc(1, sizeof(*shm) + rings * sizeof(int64_t));
	if (!shm)
		return code ? code : ENOMEM;
	shm->own = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, net->heap.fd, 0);
	if (shm->own == MAP_FAILED) {
		code = errno;
		memory_free(shm);
		return code;
	}
	if (net->endpoints[net->rank].cpus.node)
		place_on_node(shm->own, size, net->endpoints[net->rank].cpus.node - 1U);
	shm->source = (struct source){.poll = shm_poll, .arm = shm_arm};
	shm->net = net;
	shm->size = size;
	shm->shares_cpus = net_ranks_per_cpu(net) > 1;
	/* A core with a small cache drops a line soon, and more slots only crowd the shared cache.
	 */
	shm->turn_slots =
		sysconf(_SC_LEVEL2_CACHE_SIZE) == 512 * KIB ? SHM_SLOTS_PER_PEER : SHM_SLOTS;
	shm->tenants = (int64_t *)(void *)(shm + 1);
	for (; shm->ring_count < rings; shm->ring_count++)
		shm->tenants[shm->ring_count] = RING_FRESH;
	list_init(&shm->links);
	list_init(&shm->closing);
	list_append(&net->loop->sources, &shm->source.link);
	net->shm = shm;
	return 0;
}

void shm_free(struct shm *shm)
{
	if (!shm)
		return;
	LIST_EACH(at, &shm->closing)
		release(OWNER(at, struct shm_link, in_shm));
	list_remove(&shm->source.link);
	munmap(shm->own, shm->size);
	memory_free(shm);
}
