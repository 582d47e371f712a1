/* A store that somebody else runs, cut down to what the rendezvous needs of it: rank 0 pins up one
 * notice, which says where it listens, and the other ranks read it. The ranks then meet at rank 0,
 * in the same way under every launcher. */
#ifndef NET_BOARD_H
#define NET_BOARD_H

#include "net/notice.h"
#include "runtime/loop.h"

/* Each kind's own struct begins with this one. */
struct board {
	/* For the owner to read. */
	char text[NOTICE_SIZE]; /* the notice; terminated */
	struct error error;
	void *owner;

	const struct board_class *class;
	struct loop *loop;
	const struct settings *settings;
	void (*changed)(struct board *);
	struct task report;
	struct timer pause;
	int64_t opened_at;
};

struct board_class {
	size_t size; /* of its struct, which starts as zeros */
	/* It may still hold an earlier round's notice, so it reports again until it is closed. */
	bool keeps_old_notices;
	void (*open)(struct board *);  /* runs on the thread that has called tutti_init */
	void (*close)(struct board *); /* optional */
	/* Optional: appends to the error why there has been no report yet. */
	void (*explain)(const struct board *, struct error *);
};

extern const struct board_class board_torch, board_pmi, board_pmix, board_broadcast;

/* Opens settings->board. Rank 0 pins up `text`. `changed` runs from the loop, on every rank, when
 * there is a notice or an error, and may close the board. NULL if memory has run out. */
struct board *board_open(struct loop *loop, const struct settings *settings, const char *text,
			 void (*changed)(struct board *), void *owner);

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

#endif
