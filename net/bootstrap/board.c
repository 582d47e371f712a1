/* What all boards share, and the simplest of them: the program's own broadcast. */
#include "net/bootstrap/board.h"

#include "runtime/base/memory.h"
#include "runtime/base/units.h"

#include <string.h>

#define PAUSE_SHARE 8
#define PAUSE_MIN (2 * MILLISECOND)
#define PAUSE_MAX (500 * MILLISECOND)

static void on_report(struct task *task)
{
	struct board *board = OWNER(task, struct board, report);
	struct error error = board->setback.status ? board->setback : board->error;
	struct notice notice = board->notice;

	if (error.status) {
		board->changed(board->owner, NULL, &error);
	} else if (board->pins) {
		board->changed(board->owner, &notice, NULL);
	} else if (notice_read(&notice, board->text)) {
		if (strcmp(board->known, board->text) == 0)
			return;
		memcpy(board->known, board->text, sizeof(board->known));
		board->changed(board->owner, &notice, NULL);
	} else if (!board->class->keeps_old_notices) {
		error_set(&error, TUTTI_PEER_LOST,
			  "rank 0 has sent no address: its init has failed");
		board->changed(board->owner, NULL, &error);
	}
}

static void take_offer(struct board *board, const struct board_offer *offer)
{
	board->pins = true;
	board->setback = offer->error;
	if (!offer->error.status &&
	    !notice_write(board->text, &offer->listener, board->settings, &board->setback))
		notice_read(&board->notice, board->text);
}

struct board *board_open(struct loop *loop, const struct settings *settings,
			 const struct board_offer *offer, board_changed *changed, void *owner)
{
	struct board *board = memory_zalloc(1, settings->board->size);

	if (!board)
		return NULL;
	board->owner = owner;
	board->class = settings->board;
	board->loop = loop;
	board->settings = settings;
	board->changed = changed;
	board->opened_at = loop_now(loop);
	task_init(&board->report, on_report);
	if (offer)
		take_offer(board, offer);
	board->class->open(board);
	return board;
}

void board_close(struct board *board)
{
	if (!board)
		return;
	if (board->class->close)
		board->class->close(board);
	task_cancel(&board->report);
	timer_stop(board->loop, &board->pause);
	memory_free(board);
}

void board_set_text(struct board *board, const void *text, size_t size)
{
	memset(board->text, 0, sizeof(board->text));
	if (size && size < sizeof(board->text))
		memcpy(board->text, text, size);
}

void board_report(struct board *board)
{
	task_schedule(board->loop, &board->report);
}

void board_read_later(struct board *board, void (*read)(struct timer *))
{
	int64_t now = loop_now(board->loop), pause = (now - board->opened_at) / PAUSE_SHARE;

	pause = pause < PAUSE_MIN ? PAUSE_MIN : pause;
	timer_start(board->loop, &board->pause, now + (pause > PAUSE_MAX ? PAUSE_MAX : pause),
		    read);
}

static void broadcast_notice(struct board *board)
{
	const struct settings *settings = board->settings;
	int code = settings->broadcast(board->text, sizeof(board->text), settings->broadcast_arg);

	board->text[sizeof(board->text) - 1] = '\0';
	if (code)
		error_set(&board->error, TUTTI_SYSTEM, "config->broadcast has returned %d", code);
	board_report(board);
}

/* The program may pass the notice through anything, such as PyTorch's TCP store. */
const struct board_class board_broadcast = {sizeof(struct board), CHANNEL_PUBLIC,
					    .open = broadcast_notice};
