/* Stackless coroutines. A coroutine is a function that can return CO_WAITING, and resumes at the
 * same place when it is called again.
 *
 * Its state is a struct with an `int line` that starts at zero. Local variables do not survive an
 * await, so keep such values in that struct. Write at most one await on a line, and none inside a
 * switch. A finished coroutine can be started again. */
#ifndef RUNTIME_BASE_COROUTINE_H
#define RUNTIME_BASE_COROUTINE_H

typedef enum {
	CO_WAITING,
	CO_DONE
} co_result;

#define CO_BEGIN(state) \
	switch ((state)->line) { \
	case 0:

/* Suspends until `condition` is true. The condition is evaluated again on every call. */
#define CO_AWAIT(state, condition) \
	do { \
		(state)->line = __LINE__; \
		__attribute__((fallthrough)); \
	case __LINE__: \
		if (!(condition)) \
			return CO_WAITING; \
	} while (0)

/* Suspends once. The next call resumes here. */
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
