/* Stackless coroutines: a function that returns CO_WAITING, and on its next call carries on from
 * where it was.
 *
 * Its state is a struct with an `int line`, zero at the start. Local variables do not survive an
 * await, so whatever must survive lives in that struct. One line holds at most one await, and none
 * stands inside a switch. A finished coroutine is ready to start again. */
#ifndef RUNTIME_BASE_COROUTINE_H
#define RUNTIME_BASE_COROUTINE_H

typedef enum {
	CO_WAITING,
	CO_DONE
} co_result;

#define CO_BEGIN(state) \
	switch ((state)->line) { \
	case 0:

/* Goes on once `condition` holds. It is evaluated again on every call until then. */
#define CO_AWAIT(state, condition) \
	do { \
		(state)->line = __LINE__; \
		__attribute__((fallthrough)); \
	case __LINE__: \
		if (!(condition)) \
			return CO_WAITING; \
	} while (0)

/* Returns, and goes on from here on the next call. */
#define CO_PAUSE(state) \
	do { \
		(state)->line = __LINE__; \
		return CO_WAITING; \
	case __LINE__:; \
	} while (0)

/* Runs another coroutine to its end. */
#define CO_CALL(state, call) CO_AWAIT(state, (call) == CO_DONE)

#define CO_RETURN(state) return (state)->line = 0, CO_DONE

#define CO_END(state) \
	} \
	CO_RETURN(state)

#endif
