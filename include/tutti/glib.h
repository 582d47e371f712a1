/* The adapter for GLib. Build with `pkg-config --cflags --libs tutti glib-2.0`. */
#ifndef TUTTI_GLIB_H
#define TUTTI_GLIB_H

#include <glib-unix.h>
#include <tutti/tutti.h>

/* Attaches the runtime to `context`, or to the default context if that is NULL. See
 * tutti_runtime_attach for the rules and the status. */
static inline tutti_status tutti_glib_attach(tutti_runtime *runtime, GMainContext *context);

/* Iterates `context` as long as the runtime is busy and attached to it. A GMainLoop works too, but
 * runs until you quit it. */
static inline void tutti_glib_run(tutti_runtime *runtime, GMainContext *context);

/* The rest is how it works, and no part of the API. */

static inline gboolean tutti_glib_on_ready(gint fd, GIOCondition condition, gpointer runtime)
{
	(void)fd;
	(void)condition;
	tutti_runtime_dispatch_for((tutti_runtime *)runtime, TUTTI_ADAPTER_BUDGET_US);
	return G_SOURCE_CONTINUE;
}

static inline void *tutti_glib_start(void *context, tutti_runtime *runtime, int fd)
{
	GSource *source = g_unix_fd_source_new(fd, G_IO_IN);

	g_source_set_name(source, "tutti");
	g_source_set_callback(source, G_SOURCE_FUNC(tutti_glib_on_ready), runtime, NULL);
	g_source_attach(source, (GMainContext *)context);
	return source;
}

static inline void tutti_glib_stop(void *source)
{
	g_source_destroy((GSource *)source);
	g_source_unref((GSource *)source);
}

static inline tutti_status tutti_glib_attach(tutti_runtime *runtime, GMainContext *context)
{
	const tutti_adapter adapter = {sizeof(adapter), tutti_glib_start, NULL, tutti_glib_stop};

	return tutti_runtime_attach(runtime, &adapter,
				    context ? context : g_main_context_default());
}

static inline void tutti_glib_run(tutti_runtime *runtime, GMainContext *context)
{
	while (tutti_runtime_busy(runtime) &&
	       g_main_context_find_source_by_user_data(context, runtime))
		g_main_context_iteration(context, TRUE);
}

#endif
