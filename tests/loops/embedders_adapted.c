/* The real libuv, libevent and GLib, through their adapters. */
#include "tests/loops/embedders.h"

#include <tutti/glib.h>
#include <tutti/libevent.h>
#include <tutti/libuv.h>

static void (*awaiting)(void); /* its turn */

static void take_turn(void)
{
	void (*function)(void) = awaiting;

	awaiting = NULL;
	function();
}

static void detach(tutti_runtime *runtime)
{
	CHECK_OK(tutti_runtime_detach(runtime));
}

/* libuv. */

static uv_loop_t loop;

static void libuv_open(void)
{
	CHECK_EQ(uv_loop_init(&loop), 0);
}

static void libuv_attach(tutti_runtime *runtime)
{
	CHECK_OK(tutti_libuv_attach(runtime, &loop));
}

static void libuv_run(void)
{
	CHECK_EQ(uv_run(&loop, UV_RUN_DEFAULT), 0);
}

static void libuv_on_closed(uv_handle_t *handle)
{
	free(handle);
	take_turn();
}

/* A close callback is the last thing in a turn, and so the hardest place to keep a loop alive. */
static void libuv_soon(void (*function)(void))
{
	uv_idle_t *handle = malloc(sizeof(*handle));

	CHECK(handle);
	awaiting = function;
	uv_idle_init(&loop, handle);
	uv_close((uv_handle_t *)handle, libuv_on_closed);
}

static void libuv_close(void)
{
	libuv_run();
	CHECK_EQ(uv_loop_close(&loop), 0);
}

const struct embedder embedder_libuv = {"libuv",   libuv_open, libuv_attach, detach,
					libuv_run, libuv_soon, libuv_close,  true};

/* libevent. */

static struct event_base *base;

/* With the default clock, `soon` would be the kernel's next tick, and not the next turn. */
static void libevent_open(void)
{
	struct event_config *config = event_config_new();

	CHECK(config && event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER) == 0);
	CHECK(base = event_base_new_with_config(config));
	event_config_free(config);
}

static void libevent_attach(tutti_runtime *runtime)
{
	CHECK_OK(tutti_libevent_attach(runtime, base));
}

static void libevent_run(void)
{
	CHECK_EQ(event_base_dispatch(base), 1); /* for want of events */
}

static void libevent_on_timer(evutil_socket_t fd, short what, void *unused)
{
	(void)fd, (void)what, (void)unused;
	take_turn();
}

/* With no delay at all, it would run within this turn. */
static void libevent_soon(void (*function)(void))
{
	awaiting = function;
	CHECK_EQ(event_base_once(base, -1, EV_TIMEOUT, libevent_on_timer, NULL,
				 &(struct timeval){.tv_usec = 1}),
		 0);
}

static void libevent_close(void)
{
	CHECK_EQ(event_base_get_num_events(base, EVENT_BASE_COUNT_ADDED), 0);
	event_base_free(base);
}

const struct embedder embedder_libevent = {"libevent",   libevent_open, libevent_attach, detach,
					   libevent_run, libevent_soon, libevent_close,  true};

/* GLib. */

static GMainContext *context;
static tutti_runtime *glib_runtime;

static void glib_open(void)
{
	context = g_main_context_new();
}

static void glib_attach(tutti_runtime *runtime)
{
	CHECK_OK(tutti_glib_attach(glib_runtime = runtime, context));
}

static void glib_run(void)
{
	do {
		while (awaiting)
			g_main_context_iteration(context, TRUE);
		tutti_glib_run(glib_runtime, context);
	} while (awaiting);
}

static gboolean glib_on_timer(gpointer unused)
{
	(void)unused;
	take_turn();
	return G_SOURCE_REMOVE;
}

static void glib_soon(void (*function)(void))
{
	GSource *source = g_timeout_source_new(0);

	awaiting = function;
	g_source_set_callback(source, glib_on_timer, NULL, NULL);
	g_source_attach(source, context);
	g_source_unref(source);
}

static void glib_close(void)
{
	CHECK(!g_main_context_find_source_by_user_data(context, glib_runtime));
	g_main_context_unref(context);
}

const struct embedder embedder_glib = {"GLib",   glib_open, glib_attach, detach,
				       glib_run, glib_soon, glib_close,  true};
