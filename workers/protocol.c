/* The parts of the protocol that the master and the workers share. */
#include "workers/protocol.h"

#include "runtime/base/list.h"
#include "runtime/base/memory.h"

const struct collective_shape *collective_shape(uint32_t kind)
{
	static const struct collective_shape shapes[] = {
		[TUTTI_KIND_ALLREDUCE] = {.reduces = true},
		[TUTTI_KIND_REDUCE] = {.out_at_root = true, .reduces = true},
		[TUTTI_KIND_BROADCAST] = {.in_at_root = true},
		[TUTTI_KIND_ALLGATHER] = {.out_cut = true},
		[TUTTI_KIND_GATHER] = {.out_cut = true, .out_at_root = true},
		[TUTTI_KIND_SCATTER] = {.in_cut = true, .in_at_root = true},
		[TUTTI_KIND_REDUCE_SCATTER] = {.in_cut = true, .reduces = true},
		[TUTTI_KIND_ALLTOALL] = {.in_cut = true, .out_cut = true},
	};

	return kind >= TUTTI_KIND_ALLREDUCE && kind < LENGTH(shapes) ? &shapes[kind] : NULL;
}

tutti_status protocol_join(tutti_group *group, tutti_group **control, struct error *error)
{
	int size = tutti_size(group);
	int *ranks = memory_zalloc((size_t)size, sizeof(int));

	if (!ranks)
		return error_set(error, TUTTI_NO_MEMORY, "no memory for a list of %d ranks", size);
	for (int rank = 0; rank < size; rank++)
		ranks[rank] = rank;

	tutti_status status = tutti_await(tutti_group_join(group, ranks, (size_t)size, control,
							   TUTTI_OPTIONS(.name = "tutti.workers")));
	memory_free(ranks);
	return status == TUTTI_OK ? status : error_set(error, status, "%s", tutti_last_error());
}

/* The payload is posted first, so that no header is sent if posting the payload fails. */
tutti_future *protocol_send(tutti_group *control, int peer, const void *header, size_t header_bytes,
			    const void *payload, size_t payload_bytes)
{
	const tutti_message both[] = {
		{TUTTI_KIND_SEND, (void *)payload, payload_bytes, TUTTI_U8, peer, TAG_PAYLOAD},
		{TUTTI_KIND_SEND, (void *)header, header_bytes, TUTTI_U8, peer, TAG_HEADER},
	};

	if (payload_bytes == 0)
		return tutti_send(control, header, header_bytes, TUTTI_U8, peer, TAG_HEADER,
				  NO_TIMEOUT);
	return tutti_batch(control, both, LENGTH(both), NO_TIMEOUT);
}
