/* A key-value store (KVS) that a launcher or the program provides. Rank 0 publishes one value
 * there, its unique id, which says where it listens. The other ranks read that and connect to rank
 * 0, so the rest of the rendezvous is the same under every launcher. */
#ifndef NET_BOOTSTRAP_KVS_KVS_H
#define NET_BOOTSTRAP_KVS_KVS_H

#include "net/bootstrap/kvs/unique_id.h"
#include "runtime/loop/loop.h"

#include <string.h>

/* Runs from the loop, on every rank, with either a new unique id or an error. In an elastic job the
 * root is also told of an id that has replaced its own. */
typedef void kvs_changed(void *owner, const struct unique_id *id, const struct error *error);

/* Each kind's own struct begins with this one. */
struct kvs {
	const struct kvs_class *class;
	struct loop *loop;
	const struct settings *settings;
	bool is_root;              /* this is rank 0 */
	char text[UNIQUE_ID_SIZE]; /* the id to publish, or as it was read; terminated */
	struct error error;

	kvs_changed *changed;
	void *owner;
	char known[UNIQUE_ID_SIZE]; /* the last id that was reported to the owner */
	struct unique_id id;        /* rank 0's own */
	struct error root_error;    /* why rank 0 has no id */
	struct task report;
	struct timer pause;
	int64_t opened_at;
};

/* Where rank 0 listens, or why it cannot. Even then it uses the KVS, so that no rank waits. */
struct root_listener {
	union address listener;
	struct error error;
};

struct kvs_class {
	size_t size; /* of its struct, which starts as zeros */
	enum id_secrecy secrecy;
	/* It may still hold an earlier round's id, so it is read repeatedly until it is closed. */
	bool may_be_stale;
	void (*open)(struct kvs *);  /* runs on the thread that has called tutti_init */
	void (*close)(struct kvs *); /* optional */
	/* Optional: appends to the error why there has been no report yet. */
	void (*explain)(const struct kvs *, struct error *);
};

extern const struct kvs_class kvs_torchrun, kvs_pmi, kvs_pmix, kvs_user_store, kvs_broadcast;

/* Opens settings->kvs. `root` is NULL except on rank 0. `changed` may close the KVS. Returns NULL
 * if memory has run out. */
struct kvs *kvs_open(struct loop *loop, const struct settings *settings,
		     const struct root_listener *root, kvs_changed *changed, void *owner);

/* Frees it, at any point. NULL is ignored. */
void kvs_close(struct kvs *kvs);

static inline bool kvs_is_own(const struct kvs *kvs, const struct unique_id *id)
{
	return kvs->is_root && memcmp(id->key.block, kvs->id.key.block, sizeof(id->key.block)) == 0;
}

/* For the implementations of kvs_class. */

/* Stores what was read. Text that is too long for a unique id is stored as empty. */
void kvs_set_text(struct kvs *kvs, const void *text, size_t size);
void kvs_report(struct kvs *kvs);
/* Calls `read` after a pause, which grows with the time waited. */
void kvs_read_later(struct kvs *kvs, void (*read)(struct timer *));

/* Whether PMI_FD is open, and neither an earlier init nor an MPI library has used it. */
bool pmi_is_unused(void);

/* Writes a name for mpiexec's job, or "", without contacting its PMI server. */
void pmi_name_job(char name[JOB_NAME_SIZE]);

#endif
