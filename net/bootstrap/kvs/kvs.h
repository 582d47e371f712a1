/* A store that somebody else runs, cut down to what the rendezvous needs of it: rank 0 pins up one
 * notice, which says where it listens, and the other ranks read it. The ranks then meet at rank 0,
 * in the same way under every launcher. */
#ifndef NET_BOOTSTRAP_KVS_KVS_H
#define NET_BOOTSTRAP_KVS_KVS_H

#include "net/bootstrap/kvs/unique_id.h"
#include "runtime/loop/loop.h"

/* Runs from the loop, on every rank, with either a notice that is new or an error. */
typedef void kvs_changed(void *owner, const struct unique_id *id, const struct error *error);

/* Each kind's own struct begins with this one. */
struct kvs {
	const struct kvs_class *class;
	struct loop *loop;
	const struct settings *settings;
	bool is_root;              /* this is rank 0 */
	char text[UNIQUE_ID_SIZE]; /* the notice to pin up, or as it was read; terminated */
	struct error error;

	kvs_changed *changed;
	void *owner;
	char known[UNIQUE_ID_SIZE]; /* the last notice that the owner has had */
	struct unique_id id;        /* rank 0's own */
	struct error root_error;    /* why rank 0 has none */
	struct task report;
	struct timer pause;
	int64_t opened_at;
};

/* Where rank 0 listens, or why it cannot: even then it takes its turn, so that nobody waits. */
struct root_listener {
	union address listener;
	struct error error;
};

struct kvs_class {
	size_t size; /* of its struct, which starts as zeros */
	enum id_secrecy secrecy;
	/* It may still hold an earlier round's notice, so it reports again until it is closed. */
	bool may_be_stale;
	void (*open)(struct kvs *);  /* runs on the thread that has called tutti_init */
	void (*close)(struct kvs *); /* optional */
	/* Optional: appends to the error why there has been no report yet. */
	void (*explain)(const struct kvs *, struct error *);
};

extern const struct kvs_class kvs_torchrun, kvs_pmi, kvs_pmix, kvs_user_store, kvs_broadcast;

/* Opens settings->board. Only rank 0 has an `offer`. `changed` may close the board. NULL if memory
 * has run out. */
struct kvs *kvs_open(struct loop *loop, const struct settings *settings,
		     const struct root_listener *root, kvs_changed *changed, void *owner);

/* Frees it, at any point. NULL is ignored. */
void kvs_close(struct kvs *kvs);

/* For the kinds of board. */

/* Keeps what was read. Something too long to be a notice becomes an empty one. */
void kvs_set_text(struct kvs *kvs, const void *text, size_t size);
void kvs_report(struct kvs *kvs);
/* Calls `read` after a pause, which grows with the time waited. */
void kvs_read_later(struct kvs *kvs, void (*read)(struct timer *));

/* Whether PMI_FD is open, and neither an earlier init nor an MPI library has had it. */
bool pmi_is_unused(void);

/* Writes a name for the job of mpiexec, without a word to its PMI server. "" if there is none. */
void pmi_name_job(char name[JOB_NAME_SIZE]);

#endif
