/* Pins what ranks of one PROTOCOL_VERSION rely on each other for: layouts, the numbers of enums,
 * and the constants by which they cut messages and choose algorithms. wire-VERSION.txt has a line
 * for each, where a field is NAME:FIRST+SIZE in bytes, or NAME.FIRST+SIZE in bits. */
#include "coll/kernels/codec_set.h"
#include "coll/op/thresholds.h"
#include "gpu/negotiation.h"
#include "net/bootstrap/rendezvous/address_table.h"
#include "net/bootstrap/rendezvous/welcome.h"
#include "net/bootstrap/tuning.h"
#include "net/fault/agreement.h"
#include "net/fault/stragglers.h"
#include "net/transport/connect/handshake.h"
#include "net/transport/mpi/mpi_plugin.h"
#include "net/transport/ofi/ofi_wire.h"
#include "net/transport/shm/shm.h"
#include "net/wire/credit.h"
#include "runtime/base/text.h"
#include "tests/harness.h"
#include "workers/protocol.h"

#include <stdio.h>

#define PRESENT TUTTI_BUILD_DIR "/wire.txt"

static char present[16384];
static struct text wire = {present, sizeof(present), 0};

static void add_bits(const char *name, const uint8_t *bytes, size_t size)
{
	size_t first = 0, count = 0;

	for (size_t bit = 0; bit < 8 * size; bit++)
		if (bytes[bit / 8] >> bit % 8 & 1 && count++ == 0)
			first = bit;
	text_add(&wire, " %s.%zu+%zu", name, first, count);
}

/* A line starts with LINE or STRUCT. What follows STRUCT are its fields. */
#define LINE(title) text_add(&wire, "\n%s", title)
#define VALUE(name) text_add(&wire, " %s=%lld", #name, (long long)(name))
#define STRUCT(tag, ...) \
	do { \
		typedef struct tag pinned; \
		text_add(&wire, "\nstruct %s %zu", #tag, sizeof(pinned)); \
		__VA_ARGS__; \
	} while (0)
#define AT(name) text_add(&wire, " %s:%zu", #name, offsetof(pinned, name))
#define FIELD(name) (AT(name), text_add(&wire, "+%zu", sizeof(((pinned *)0)->name)))
#define BITS(name) \
	__extension__({ \
		static pinned all_set; \
		all_set.name--; \
		add_bits(#name, (const uint8_t *)&all_set, sizeof(all_set)); \
	})

static void describe_bootstrap(void)
{
	LINE("store " STORE_MAGIC), VALUE(STORE_VALIDATE_MAGIC), VALUE(STORE_KEY_MAX);
	VALUE(STORE_FIELD_MAX), VALUE(STORE_VALUE_MAX), VALUE(TABLE_TREE_RADIX);
	STRUCT(store_hello, FIELD(magic), FIELD(version), FIELD(nonce));
	STRUCT(secret_request, FIELD(rank), FIELD(size), FIELD(uid), FIELD(user_key),
	       FIELD(encrypts), FIELD(starts_tls), FIELD(id_proof), FIELD(job_proof),
	       FIELD(user_proof));
	STRUCT(secret_reply, FIELD(refusal), FIELD(user_key), FIELD(masked_secret), FIELD(proof));
	LINE("user_key"), VALUE(USER_KEY_NONE), VALUE(USER_KEY_TOKEN), VALUE(USER_KEY_FILE);
	LINE("refusal"), VALUE(REFUSAL_NONE), VALUE(REFUSAL_OTHER_ID), VALUE(REFUSAL_OTHER_JOB);
	VALUE(REFUSAL_OTHER_USER), VALUE(REFUSAL_OTHER_TOKEN), VALUE(REFUSAL_CLIENT_LACKS_TOKEN);
	VALUE(REFUSAL_SERVER_LACKS_TOKEN), VALUE(REFUSAL_OTHER_KEY_FILE);
	VALUE(REFUSAL_OTHER_ENCRYPTION);
	LINE("store_verb"), VALUE(STORE_VALIDATE), VALUE(STORE_SET), VALUE(STORE_COMPARE_SET);
	VALUE(STORE_GET), VALUE(STORE_ADD), VALUE(STORE_WAIT), VALUE(STORE_APPEND);
	VALUE(STORE_CANCEL_WAIT), VALUE(STORE_SET_ON_CLOSE), VALUE(STORE_SWAP), VALUE(STORE_JOIN);
	LINE("store_reply"), VALUE(STORE_WAIT_OVER), VALUE(STORE_WAIT_CANCELLED);
	STRUCT(endpoint, FIELD(nonce), FIELD(host), FIELD(pid_namespace), FIELD(made_at),
	       FIELD(cpus), FIELD(tcp), FIELD(tcp_other), FIELD(tcp_second), FIELD(pid),
	       FIELD(hostname));
	STRUCT(address_entry, FIELD(endpoint), FIELD(rank), FIELD(size), FIELD(on_root_host),
	       FIELD(elastic), FIELD(tree_port));
	STRUCT(member, FIELD(endpoint), FIELD(identity), FIELD(sponsor));
	STRUCT(join_request, FIELD(self), FIELD(former), FIELD(has_rank), FIELD(meeting));
	STRUCT(receipt, FIELD(status), FIELD(others));
	STRUCT(welcome, FIELD(status), FIELD(rank), FIELD(size), FIELD(first_size), FIELD(context),
	       FIELD(job), FIELD(started_at), FIELD(master_addr), AT(members));
	STRUCT(mpi_endpoint, FIELD(version), FIELD(pid), FIELD(nonce), FIELD(made_at),
	       FIELD(hostname));
}

static void describe_links(void)
{
	STRUCT(hello, FIELD(magic), FIELD(version), FIELD(identity), FIELD(nonce), FIELD(answer),
	       FIELD(role), FIELD(rail), FIELD(challenge), FIELD(proof), FIELD(resumption),
	       FIELD(rails), FIELD(ring), FIELD(eviction));
	STRUCT(resumption, FIELD(received), FIELD(accepted), FIELD(session), FIELD(liveness));
	STRUCT(tcp_header, FIELD(received), FIELD(position), FIELD(next_rail), FIELD(ack_only),
	       FIELD(ack_soon), FIELD(frame));
	LINE("answer"), VALUE(ANSWER_NONE), VALUE(ANSWER_WELCOME), VALUE(ANSWER_NO_SHM);
	VALUE(ANSWER_LOST), VALUE(ANSWER_LOST_ALONE), VALUE(ANSWER_GOODBYE);
	VALUE(ANSWER_OUTRANKED);
	LINE("role"), VALUE(ROLE_LINK), VALUE(ROLE_LIVENESS), VALUE(ROLE_RAIL);
	STRUCT(shared, FIELD(sleep), FIELD(core), FIELD(slots), FIELD(slots[0]), AT(rings));
	STRUCT(ring, FIELD(read), FIELD(disowned), FIELD(lines));
	STRUCT(cell, FIELD(stamp), FIELD(where), FIELD(cancelled), FIELD(frame), AT(payload));
	LINE("shm"), VALUE(LINE), VALUE(IN_CELL), VALUE(IN_HEAP), VALUE(ASLEEP), VALUE(WANTS_ROOM);
	VALUE(SLEEP_SERIAL);
}

static void describe_fabric(void)
{
	STRUCT(ofi_ack, FIELD(token), FIELD(received), FIELD(flags));
	STRUCT(ofi_header, FIELD(ack), FIELD(number), FIELD(offset), FIELD(stamp), FIELD(frame));
	STRUCT(ofi_hello, FIELD(token), FIELD(ring_address), FIELD(ring_key), FIELD(ring_bytes),
	       FIELD(address_format), FIELD(provider), FIELD(address));
	LINE("ofi"), VALUE(FRAME_TRANSPORT), VALUE(OFI_MESSAGE_BYTES), VALUE(OFI_RING_LEAST_BYTES);
	VALUE(OFI_WINDOW_FRAMES), VALUE(OFI_HEARD), VALUE(OFI_ASKS), VALUE(OFI_WRITTEN);
	LINE("ofi_step"), VALUE(OFI_HELLO), VALUE(OFI_START), VALUE(OFI_PROBE), VALUE(OFI_REPLY);
	VALUE(OFI_STOP), VALUE(OFI_COPY), VALUE(OFI_BYTES);
}

static void describe_frames(void)
{
	STRUCT(frame, BITS(type), BITS(tagged), BITS(holding), BITS(length), FIELD(step),
	       FIELD(total), FIELD(credit), FIELD(context), FIELD(key), FIELD(signature));
	STRUCT(signature, FIELD(count), FIELD(digest), FIELD(root), BITS(kind), BITS(negotiation),
	       BITS(precise), BITS(pairwise), BITS(type), BITS(op));
	LINE("frame_type"), VALUE(FRAME_EAGER), VALUE(FRAME_DATA), VALUE(FRAME_OFFER);
	VALUE(FRAME_READY), VALUE(FRAME_ASK), VALUE(FRAME_RECALL), VALUE(FRAME_REFUSE);
	VALUE(FRAME_CREDIT), VALUE(FRAME_PROBE), VALUE(FRAME_ERROR_INFO), VALUE(FRAME_LOST);
	VALUE(FRAME_GOODBYE), VALUE(FRAME_STRAGGLERS), VALUE(FRAME_AGREE), VALUE(FRAME_DEAD);
	VALUE(FRAME_DEPARTED), VALUE(FRAME_PING_REQUEST), VALUE(FRAME_PING_REPLY);
	VALUE(FRAME_REVOKE), VALUE(FRAME_WAITING), VALUE(FRAME_BYPASS);
	VALUE(FRAME_TYPES), VALUE(LOST_DEAD), VALUE(LOST_ALONE);
	LINE("frames"), VALUE(CONTROL_PAYLOAD_MAX), VALUE(SIGNED_OTHER), VALUE(FRAME_CUT);
	VALUE(PACE_UNIT), VALUE(NEGOTIATION_STEP);
	LINE("credit"), VALUE(UNEXPECTED_BYTES), VALUE(EAGER_TAGGED_BYTES);
	VALUE(EAGER_COLLECTIVE_BYTES), VALUE(ELASTIC_CREDIT_SHARES);
}

static void describe_errors(void)
{
	STRUCT(error_info, FIELD(cause), FIELD(rank), FIELD(code), FIELD(late_count), FIELD(key),
	       FIELD(late), FIELD(late[0].rank), FIELD(late[0].how), FIELD(sides));
	STRUCT(side, FIELD(rank), FIELD(signature), FIELD(details));
	LINE("cause"), VALUE(CAUSE_NONE), VALUE(CAUSE_ABORTED), VALUE(CAUSE_TIMED_OUT);
	VALUE(CAUSE_BAD_ARGUMENT), VALUE(CAUSE_SYSTEM), VALUE(CAUSE_FORGOTTEN), VALUE(CAUSE_LOST);
	VALUE(CAUSE_FINALIZED), VALUE(CAUSE_GONE), VALUE(CAUSE_EXPELLED), VALUE(CAUSE_MISMATCH);
	VALUE(CAUSE_TOO_LARGE), VALUE(CAUSE_WRONG_TYPE), VALUE(CAUSE_REVOKED), VALUE(CAUSES);
	LINE("loss"), VALUE(LOSS_CLOSED), VALUE(LOSS_SILENT), VALUE(LOSS_GARBAGE);
	VALUE(LOSS_REFUSED), VALUE(LOSS_PARTED), VALUE(LOSS_EVICTED), VALUE(LOSSES);
	LINE("lateness"), VALUE(LATE_NOT_CALLED), VALUE(LATE_UNKNOWN), VALUE(LATE_SILENT);
	VALUE(LATE_SLOW), VALUE(LATENESSES);
	STRUCT(query_answer, FIELD(rank), FIELD(round), FIELD(sequence), FIELD(votes));
	STRUCT(tally, FIELD(called[FOR_AGREE]), FIELD(called[FOR_SHRINK]), FIELD(called[FOR_GROW]),
	       FIELD(called[FOR_RECOVER]), FIELD(spoiler), FIELD(abandoned_by), FIELD(dissent),
	       FIELD(needs_quorum), FIELD(lacks_quorum), FIELD(newcomer_count), FIELD(number),
	       AT(gone));
	VALUE(NEWCOMERS_MAX);
	LINE("agreement_step"), VALUE(STEP_CALL), VALUE(STEP_VOTE), VALUE(STEP_PROPOSE);
	VALUE(STEP_ACKNOWLEDGE), VALUE(STEP_DECIDE), VALUE(STEPS);
}

static void describe_workers(void)
{
	STRUCT(worker_request, FIELD(payload), FIELD(size), FIELD(offset), FIELD(buffer), FIELD(in),
	       FIELD(verb), FIELD(kind), FIELD(type), FIELD(op), FIELD(root), FIELD(precise),
	       FIELD(name));
	STRUCT(worker_reply, FIELD(payload), FIELD(status), FIELD(leaving), FIELD(text));
	LINE("verb"), VALUE(VERB_CREATE), VALUE(VERB_FREE), VALUE(VERB_WRITE), VALUE(VERB_READ);
	VALUE(VERB_CALL), VALUE(VERB_COLLECTIVE), VALUE(VERB_SHUTDOWN), VALUE(VERBS);
	LINE("workers"), VALUE(TAG_HEADER), VALUE(TAG_PAYLOAD), VALUE(TAG_HANG_UP);
	VALUE(HANDLE_SERIAL_BITS);
}

static void describe_choices(void)
{
	LINE("chunks"), VALUE(CHUNK_HOST_BYTES), VALUE(CHUNK_NETWORK_BYTES);
	VALUE(CHUNK_LEAST_BYTES), VALUE(CHUNK_MOST_BYTES), VALUE(SHARE_LEAST_BYTES);
	LINE("measurement"), VALUE(MEASURED_SEQUENCE), VALUE(LONG_ROUND_TRIP);
	VALUE(LONG_PATH_MOST_BYTES);
	LINE("compression"), VALUE(COMPRESSED_LEAST_BYTES), VALUE(CODEC_BLOCK);
	VALUE(CODEC_BF16_BYTES), VALUE(CODEC_INT8_BYTES);
	LINE("choice"), VALUE(PAIR_EXCHANGE_HOST_BYTES), VALUE(PAIR_EXCHANGE_NETWORK_BYTES);
	VALUE(DIRECT_RANKS), VALUE(DIRECT_BYTES), VALUE(DOUBLING_BYTES), VALUE(SPLIT_BYTES);
	VALUE(TREE_BYTES), VALUE(PACKED_BYTES), VALUE(BRUCK_BYTES), VALUE(DOUBLING_NETWORK_BYTES);
	VALUE(HALVING_PIECE_BYTES), VALUE(HALVING_CUBE_BYTES), VALUE(RING_RANKS);
	VALUE(RING_BULK_RANKS), VALUE(SPLIT_RANKS), VALUE(TOPOLOGY_BYTES),
		VALUE(TOPOLOGY_SHARED_BYTES);
}

/* Signatures, errors and workers' requests carry these. */
#define NAMES(title, last, name_of) \
	LINE(title); \
	for (int number = 0; number <= (last); number++) \
	text_add(&wire, " %s=%d", name_of(number), number)

static void describe_public_enums(void)
{
	NAMES("status", TUTTI_SYSTEM, tutti_status_name);
	NAMES("type", TUTTI_F64_I64, tutti_type_name);
	NAMES("op", TUTTI_MAXLOC, tutti_op_name);
	NAMES("kind", TUTTI_KIND_GROUP_RECOVER, tutti_kind_name);
}

static void describe_wire(void)
{
	text_add(&wire, "version %d", PROTOCOL_VERSION);
	describe_bootstrap();
	describe_links();
	describe_fabric();
	describe_frames();
	describe_errors();
	describe_workers();
	describe_choices();
	describe_public_enums();
	text_add(&wire, "\n");
	cr_assert_lt(wire.length, wire.size);
}

Test(wire, nothing_changes_within_a_version)
{
	static char pinned[sizeof(present)];
	char path[sizeof(TUTTI_SOURCE_DIR) + 64];

	describe_wire();
	(void)snprintf(path, sizeof(path), TUTTI_SOURCE_DIR "/tests/net/wire-%d.txt",
		       PROTOCOL_VERSION);

	FILE *file = fopen(path, "re");
	if (file) {
		pinned[fread(pinned, 1, sizeof(pinned) - 1, file)] = '\0';
		(void)fclose(file);
	}
	if (strcmp(pinned, present) == 0)
		return;
	file = fopen(PRESENT, "we");
	cr_assert(file && fputs(present, file) >= 0 && fclose(file) == 0);
	cr_assert_fail("the wire is as in " PRESENT
		       ", and not as in %s. Raise PROTOCOL_VERSION, and "
		       "keep the new description under the new number",
		       path);
}
