/* Tells device memory from host memory, without ever loading or initialising CUDA. */
#ifndef GPU_RECOGNISE_H
#define GPU_RECOGNISE_H

#include "runtime/base/error.h"

/* Once backend_present has said yes. Sets the device's number, or TUTTI_NO_DEVICE. False if a
 * driver that has failed cannot tell. */
bool recognise(const void *memory, int *device, struct error *error);

/* See `tripwire` in coll/backend.h. */
extern const void *const volatile *_Atomic backend_tripwire;

/* Sets the tripwire. It waits for any dlopen that is under way, so only calls that block use it. */
void backend_watch(void);

/* Whether a driver is among the process's libraries. It does not wait for a dlopen. */
bool backend_listed(void);

/* Whether the driver that is listed can be used. The first call looks up its functions. */
bool backend_present(void);

#endif
