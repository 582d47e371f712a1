/* The code that all kinds of KVS share, and the simplest kind: the program's own broadcast. */
#include "net/bootstrap/kvs/kvs.h"

#include "net/bootstrap/tuning.h"
#include "runtime/base/memory.h"
#include "runtime/base/span.h"
#include "runtime/base/units.h"

#include <string.h>

#define PAUSE_SHARE 8
#define PAUSE_MIN (2 * MILLISECOND)
#define PAUSE_MAX (500 * MILLISECOND)

static void on_report(struct task *task)
{
	struct kvs *kvs = OWNER(task, struct kvs, report);
	struct error error = kvs->root_error.status ? kvs->root_error : kvs->error;
	struct unique_id id = kvs->id;

	if (error.status) {
		kvs->changed(kvs->owner, NULL, &error);
	} else if (kvs->is_root && !kvs->known[0]) {
		memcpy(kvs->known, kvs->text, sizeof(kvs->known));
		kvs->changed(kvs->owner, &id, NULL);
	} else if (unique_id_read(&id, kvs->text)) {
		if (strcmp(kvs->known, kvs->text) == 0)
			return;
		memcpy(kvs->known, kvs->text, sizeof(kvs->known));
		kvs->changed(kvs->owner, &id, NULL);
	} else if (!kvs->class->may_be_stale) {
		error_set(&error, TUTTI_PEER_LOST,
			  "rank 0 has sent no address: its init has failed");
		kvs->changed(kvs->owner, NULL, &error);
	}
}

static void make_unique_id(struct kvs *kvs, const struct root_listener *root)
{
	kvs->is_root = true;
	kvs->root_error = root->error;
	if (!root->error.status &&
	    !unique_id_write(kvs->text, &root->listener, kvs->settings, &kvs->root_error))
		unique_id_read(&kvs->id, kvs->text);
}

struct kvs *kvs_open(struct loop *loop, const struct settings *settings,
		     const struct root_listener *root, kvs_changed *changed, void *owner)
{
	struct kvs *kvs = memory_zalloc(1, settings->kvs->size);

	if (!kvs)
		return NULL;
	kvs->owner = owner;
	kvs->class = settings->kvs;
	kvs->loop = loop;
	kvs->settings = settings;
	kvs->changed = changed;
	kvs->opened_at = loop_now(loop);
	task_init(&kvs->report, on_report);
	if (root)
		make_unique_id(kvs, root);
	kvs->class->open(kvs);
	return kvs;
}

void kvs_close(struct kvs *kvs)
{
	if (!kvs)
		return;
	if (kvs->class->close)
		kvs->class->close(kvs);
	task_cancel(&kvs->report);
	timer_stop(kvs->loop, &kvs->pause);
	memory_free(kvs);
}

void kvs_set_text(struct kvs *kvs, const void *text, size_t size)
{
	memset(kvs->text, 0, sizeof(kvs->text));
	if (size && size < sizeof(kvs->text))
		memcpy(kvs->text, text, size);
}

void kvs_report(struct kvs *kvs)
{
	task_schedule(kvs->loop, &kvs->report);
}

void kvs_read_later(struct kvs *kvs, void (*read)(struct timer *))
{
	int64_t now = loop_now(kvs->loop), pause = (now - kvs->opened_at) / PAUSE_SHARE;
	int64_t most = settings_are_elastic(kvs->settings) ? MEETING_CHECK_PAUSE : PAUSE_MAX;

	timer_start(kvs->loop, &kvs->pause, now + MIN(MAX(pause, PAUSE_MIN), most), read);
}

static void broadcast_id(struct kvs *kvs)
{
	const struct settings *settings = kvs->settings;
	int code = settings->broadcast(kvs->text, sizeof(kvs->text), settings->broadcast_arg);

	kvs->text[sizeof(kvs->text) - 1] = '\0';
	if (code)
		error_set(&kvs->error, TUTTI_SYSTEM, "config->broadcast has returned %d", code);
	kvs_report(kvs);
}

/* The id counts as public, because the program may pass it through PyTorch's TCP store. */
const struct kvs_class kvs_broadcast = {sizeof(struct kvs), ID_PUBLIC, .open = broadcast_id};
