/* The board in a public store: the user's, or the file that the URL names. A job has one key there,
 * which each new rank 0 overwrites. */
#include "net/bootstrap/board.h"
#include "net/store/store.h"

#include <stdio.h>
#include <string.h>

#define KEY_PREFIX "tutti/"

struct keeper {
	struct board board;
	tutti_store *store;
	char key[sizeof(KEY_PREFIX) + JOB_NAME_SIZE];
};

static void report(struct board *board, tutti_status status)
{
	if (status != TUTTI_OK)
		error_set(&board->error, status, "init failed: %s", tutti_last_error());
	board_report(board);
}

/* Something too long for a notice is as good as none. */
static void read_notice(struct timer *timer)
{
	struct keeper *keeper = OWNER(timer, struct keeper, board.pause);
	char text[TUTTI_STORE_VALUE_MAX];
	size_t size = 0;
	tutti_status status =
		tutti_store_get(keeper->store, keeper->key, text, sizeof(text), &size);

	board_set_text(&keeper->board, text, status == TUTTI_OK ? size : 0);
	report(&keeper->board, status);
	board_read_later(&keeper->board, read_notice);
}

static tutti_status open_file(struct keeper *keeper)
{
	const struct settings *settings = keeper->board.settings;
	char url[sizeof("file://") + sizeof(settings->path)];

	(void)snprintf(url, sizeof(url), "file://%s", settings->path);
	return tutti_store_open(TUTTI_STORE_CONFIG(.url = url, .timeout_ms = settings->timeout_ms),
				&keeper->store);
}

static void open_keeper(struct board *board)
{
	struct keeper *keeper = OWNER(board, struct keeper, board);

	(void)snprintf(keeper->key, sizeof(keeper->key), KEY_PREFIX "%s", board->settings->job);
	keeper->store = board->settings->store;

	tutti_status status = keeper->store ? TUTTI_OK : open_file(keeper);
	if (status != TUTTI_OK)
		report(board, status);
	else if (board->pins)
		report(board, tutti_store_set(keeper->store, keeper->key, board->text,
					      strlen(board->text)));
	else
		read_notice(&board->pause);
}

static void close_keeper(struct board *board)
{
	if (!board->settings->store)
		tutti_store_close(OWNER(board, struct keeper, board)->store);
}

static void explain_keeper(const struct board *board, struct error *error)
{
	error_append(error, "rank 0 has left no address under '%s' in %s",
		     ((const struct keeper *)board)->key,
		     board->settings->store ? "the store" : board->settings->path);
	error_append(error, "; ranks from different launchers need the same TUTTI_JOB");
}

const struct board_class board_store = {sizeof(struct keeper),     CHANNEL_PUBLIC,
					.keeps_old_notices = true, .open = open_keeper,
					.close = close_keeper,     .explain = explain_keeper};
