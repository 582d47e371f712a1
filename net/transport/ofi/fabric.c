/* Opens the endpoint, registers memory, and reads completions. */
#include "net/transport/ofi/fabric.h"

#include "net/secret/auth.h"
#include "net/transport/ofi/ofi_wire.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#define BUFFERS_BYTES (FABRIC_RECEIVES * OFI_MESSAGE_BYTES)

int fabric_register(struct fabric *fabric, const void *memory, size_t bytes, uint64_t access,
		    struct fid_mr **region)
{
	const struct fi_domain_attr *domain = fabric->info->domain_attr;
	uint64_t key = 0;
	int code = 0;

	*region = NULL;
	if (access != FI_REMOTE_WRITE && !(domain->mr_mode & FI_MR_LOCAL))
		return 0;
	if (!(domain->mr_mode & FI_MR_PROV_KEY))
		code = auth_random(&key, MIN(sizeof(key), domain->mr_key_size));
	if (!code)
		code = -fi_mr_reg(fabric->domain, memory, bytes, access, 0, key, 0, region, NULL);
	if (code) {
		*region = NULL;
	} else if (domain->mr_mode & FI_MR_ENDPOINT &&
		   ((code = -fi_mr_bind(*region, &fabric->endpoint->fid, 0)) ||
		    (code = -fi_mr_enable(*region)))) {
		fabric_deregister(region);
	}
	return code;
}

void fabric_deregister(struct fid_mr **region)
{
	if (*region)
		fi_close(&(*region)->fid);
	*region = NULL;
}

/* A receive that the provider refuses is tried again at the next poll. */
static void post_receives(struct fabric *fabric)
{
	while (!list_empty(&fabric->unposted)) {
		struct fabric_receive *receive =
			OWNER(fabric->unposted.next, struct fabric_receive, unposted);

		if (fi_recv(fabric->endpoint, receive->buffer, OFI_MESSAGE_BYTES,
			    fabric_descriptor(fabric->buffers_region), FI_ADDR_UNSPEC,
			    &receive->op))
			return;
		list_remove(&receive->unposted);
	}
}

/* A failed receive does not tell whose message it has lost. The sender notices that by itself. */
static void on_received(struct fabric *fabric, struct fabric_op *op, size_t bytes, int code)
{
	struct fabric_receive *receive = OWNER(op, struct fabric_receive, op);

	if (!code)
		fabric->arrived(fabric, receive->buffer, bytes);
	list_append(&fabric->unposted, &receive->unposted);
}

static int open_queue(struct fabric *fabric)
{
	struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};

	if (fi_cq_open(fabric->domain, &attributes, &fabric->queue, NULL) == 0) {
		if (fi_control(&fabric->queue->fid, FI_GETWAIT, &fabric->wait_fd))
			fabric->wait_fd = -1;
		return 0;
	}
	fabric->queue = NULL;
	attributes.wait_obj = FI_WAIT_NONE;
	return fi_cq_open(fabric->domain, &attributes, &fabric->queue, NULL);
}

static int open_receives(struct fabric *fabric)
{
	if (!(fabric->buffers = memory_alloc(BUFFERS_BYTES)))
		return -FI_ENOMEM;
	list_init(&fabric->unposted);
	for (size_t i = 0; i < FABRIC_RECEIVES; i++) {
		fabric->receives[i].op.done = on_received;
		fabric->receives[i].buffer = fabric->buffers + i * OFI_MESSAGE_BYTES;
		list_append(&fabric->unposted, &fabric->receives[i].unposted);
	}
	return -fabric_register(fabric, fabric->buffers, BUFFERS_BYTES, FI_RECV,
				&fabric->buffers_region);
}

static bool succeeded(const struct fabric *fabric, const char *step, int result,
		      struct error *error)
{
	if (result)
		error_set(error, TUTTI_SYSTEM, "the provider %s cannot %s: %s",
			  fabric->info->fabric_attr->prov_name, step, libfabric.strerror(-result));
	return result == 0;
}

tutti_status fabric_open(struct fabric *fabric, const union address *own, struct error *error)
{
	const uint64_t order = FI_ORDER_SAW | FI_ORDER_WAW;
	struct fi_info *info = fabric->info = provider_choose(own, error);
	struct fi_av_attr table = {.type = FI_AV_UNSPEC};

	fabric->wait_fd = -1;
	if (!info ||
	    !succeeded(fabric, "open its fabric",
		       libfabric.fabric(info->fabric_attr, &fabric->fabric, NULL), error) ||
	    !succeeded(fabric, "open its domain",
		       fi_domain(fabric->fabric, info, &fabric->domain, NULL), error) ||
	    !succeeded(fabric, "open an address vector",
		       fi_av_open(fabric->domain, &table, &fabric->addresses, NULL), error) ||
	    !succeeded(fabric, "open a completion queue", open_queue(fabric), error) ||
	    !succeeded(fabric, "open an endpoint",
		       fi_endpoint(fabric->domain, info, &fabric->endpoint, NULL), error) ||
	    !succeeded(fabric, "bind its address vector",
		       fi_ep_bind(fabric->endpoint, &fabric->addresses->fid, 0), error) ||
	    !succeeded(fabric, "bind its completion queue",
		       fi_ep_bind(fabric->endpoint, &fabric->queue->fid, FI_TRANSMIT | FI_RECV),
		       error) ||
	    !succeeded(fabric, "enable its endpoint", fi_enable(fabric->endpoint), error) ||
	    !succeeded(fabric, "register memory (see ulimit -l)", open_receives(fabric), error))
		return error->status;
	fabric->ordered = (info->tx_attr->msg_order & order) == order &&
			  info->ep_attr->max_order_waw_size > OFI_FRAME_BYTES &&
			  info->tx_attr->iov_limit >= 2;
	post_receives(fabric);
	return TUTTI_OK;
}

/* With FI_MR_ENDPOINT, a provider may refuse this until the regions are closed. */
void fabric_stop(struct fabric *fabric)
{
	if (fabric->endpoint && fi_close(&fabric->endpoint->fid) == 0)
		fabric->endpoint = NULL;
}

void fabric_close(struct fabric *fabric)
{
	fabric_deregister(&fabric->buffers_region);
	fabric_stop(fabric);
	if (fabric->queue)
		fi_close(&fabric->queue->fid);
	if (fabric->addresses)
		fi_close(&fabric->addresses->fid);
	if (fabric->domain)
		fi_close(&fabric->domain->fid);
	if (fabric->fabric)
		fi_close(&fabric->fabric->fid);
	if (fabric->info)
		libfabric.freeinfo(fabric->info);
	memory_free(fabric->buffers);
}

/* An error of the provider's own, or of an injected message, has no context. */
COLD static bool handle_error(struct fabric *fabric)
{
	struct fi_cq_err_entry entry = {0};

	if (fi_cq_readerr(fabric->queue, &entry, 0) <= 0)
		return false;

	struct fabric_op *op = entry.op_context;
	if (op)
		op->done(fabric, op, 0, entry.err ? abs(entry.err) : FI_EOTHER);
	return true;
}

bool fabric_poll(struct fabric *fabric, const struct list *tasks)
{
	if (fabric->next == fabric->count) {
		post_receives(fabric);

		ssize_t count = fi_cq_read(fabric->queue, fabric->completions, FABRIC_COMPLETIONS);
		if (count <= 0)
			return count == -FI_EAVAIL && handle_error(fabric);
		fabric->next = 0;
		fabric->count = (unsigned)count;
	}
	do {
		const struct fi_cq_msg_entry *entry = &fabric->completions[fabric->next++];
		struct fabric_op *op = entry->op_context;

		if (op)
			op->done(fabric, op, entry->len, 0);
	} while (fabric->next < fabric->count && list_empty(tasks));
	return true;
}

bool fabric_may_sleep(struct fabric *fabric)
{
	post_receives(fabric);
	return fabric->next == fabric->count &&
	       (fabric->wait_fd < 0 ||
		fi_trywait(fabric->fabric, &(struct fid *){&fabric->queue->fid}, 1) != -FI_EAGAIN);
}
