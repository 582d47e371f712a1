/* tutti._native: the C API as two Python types, with nothing but their lifetimes added. It trusts
 * its addresses and counts, which the Python package has checked.
 *
 * Calls that use a group keep the GIL, and finalize closes the world before it lets go of it, so no
 * thread can use a world that another is freeing. The library never needs the GIL. */
#ifndef TUTTI_BINDINGS_NATIVE_H
#define TUTTI_BINDINGS_NATIVE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <tutti/tutti.h>

/* An object that the next dispatch hands back, once its future is done. */
struct notice {
	struct notice *next;
	struct group *world;
	PyObject *object;
};

struct group {
	PyObject base;
	tutti_group *handle; /* NULL once a world is finalized */
	struct group *world; /* a reference, unless it is this group itself */
	/* Of a world: */
	unsigned forks;                 /* as they stood at init */
	bool abandoned;                 /* its work outlives the interpreter */
	struct notice *_Atomic notices; /* the newest first */
};

struct future {
	PyObject base;
	tutti_future *handle;
	struct group *world;
	PyObject *dispatcher;
	bool ended;   /* it has been seen to be done */
	bool watches; /* it does no work, so it ends when the program drops it */
	/* What must live while it is pending: */
	PyObject *buffers;
	Py_buffer views[2];
	/* Written by the library, when it is done: */
	tutti_group *made;
	bool agreed;
};

extern PyType_Spec group_spec, future_spec;
extern PyTypeObject *group_type, *future_type;
extern PyObject *invalid_error;
extern unsigned forks; /* that led to this process */

/* A forked child must not touch its parent's world, whose lock may have been held at the fork. */
static inline bool world_inherited(const struct group *world)
{
	return world->forks != forks;
}

static inline bool world_open(const struct group *world)
{
	return world->handle && !world_inherited(world);
}

/* Raises, and returns NULL. */
PyObject *refuse_closed(const struct group *world);

/* A world if `world` is NULL. The caller sets the handle. */
struct group *group_new(struct group *world);
/* `class` is the package's Future, or a subclass of it. The caller sets the handle. */
struct future *future_new(PyObject *class, struct group *world, PyObject *dispatcher);

PyObject *group_revoke(struct group *self, PyObject *args);
PyObject *group_evict(struct group *self, PyObject *args);
PyObject *group_member_info(struct group *self, PyObject *args);
PyObject *group_metrics_text(struct group *self, PyObject *none);
PyObject *world_init(PyObject *module, PyObject *args);
PyObject *world_finalize_at_exit(PyObject *module, PyObject *address);
PyObject *memory_address(PyObject *module, PyObject *view);
PyObject *memory_dlpack(PyObject *module, PyObject *capsule);
PyObject *memory_copy_strided(PyObject *module, PyObject *args);

#endif
