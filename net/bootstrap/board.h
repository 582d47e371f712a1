/* A store that somebody else runs, cut down to what the rendezvous needs of it: rank 0 pins up one
 * notice, which says where it listens, and the other ranks read it. The ranks then meet at rank 0,
 * in the same way under every launcher. */
#ifndef NET_BOOTSTRAP_BOARD_H
#define NET_BOOTSTRAP_BOARD_H

#include "net/bootstrap/notice.h"
#include "runtime/loop/loop.h"

/* Runs from the loop, on every rank, with either a notice that is new or an error. */
typedef void board_changed(void *owner, const struct notice *notice, const struct error *error);

/* Each kind's own struct begins with this one. */
struct board {
	const struct board_class *class;
	struct loop *loop;
	const struct settings *settings;
	bool pins;              /* this is rank 0 */
	char text[NOTICE_SIZE]; /* the notice to pin up, or as it was read; terminated */
	struct error error;

	board_changed *changed;
	void *owner;
	char known[NOTICE_SIZE]; /* the last notice that the owner has had */
	struct notice notice;    /* rank 0's own */
	struct error setback;    /* why rank 0 has none */
	struct task report;
	struct timer pause;
	int64_t opened_at;
};

/* Where rank 0 listens, or why it cannot: even then it takes its turn, so that nobody waits. */
struct board_offer {
	union address listener;
	struct error error;
};

struct board_class {
	size_t size; /* of its struct, which starts as zeros */
	enum notice_channel channel;
	/* It may still hold an earlier round's notice, so it reports again until it is closed. */
	bool keeps_old_notices;
	void (*open)(struct board *);  /* runs on the thread that has called tutti_init */
	void (*close)(struct board *); /* optional */
	/* Optional: appends to the error why there has been no report yet. */
	void (*explain)(const struct board *, struct error *);
};

extern const struct board_class board_torch, board_pmi, board_pmix, board_store, board_broadcast;

/* Opens settings->board. Only rank 0 has an `offer`. `changed` may close the board. NULL if memory
 * has run out. */
struct board *board_open(struct loop *loop, const struct settings *settings,
			 const struct board_offer *offer, board_changed *changed, void *owner);

/* Frees it, at any point. NULL is ignored. */
void board_close(struct board *board);

/* For the kinds of board. */

/* Keeps what was read. Something too long to be a notice becomes an empty one. */
void board_set_text(struct board *board, const void *text, size_t size);
void board_report(struct board *board);
/* Calls `read` after a pause, which grows with the time waited. */
void board_read_later(struct board *board, void (*read)(struct timer *));

/* Whether PMI_FD is open, and neither an earlier init nor an MPI library has had it. */
bool pmi_is_unused(void);

/* Writes a name for the job of mpiexec, without a word to its PMI server. "" if there is none. */
void pmi_name_job(char name[JOB_NAME_SIZE]);

#endif
