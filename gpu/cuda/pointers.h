/* Tells device memory from host memory, without loading or initialising CUDA. */
#ifndef GPU_CUDA_POINTERS_H
#define GPU_CUDA_POINTERS_H

#include "runtime/base/error.h"

/* See `driver_hint` in coll/backend.h. */
extern const void *const volatile *_Atomic driver_hint;

/* Points driver_hint at the end of the dynamic linker's list. It waits for any dlopen in progress,
 * so only blocking calls may use it. */
void driver_watch(void);

/* Whether the program has loaded a usable driver. The functions below require one. */
bool driver_present(void);

/* Tells most host memory without a driver call. False means that only the driver can tell. */
bool pointer_is_known_host(const void *memory);

/* Sets *device to the number of the device that holds `memory`, or to TUTTI_NO_DEVICE. Returns
 * false if the driver has failed and cannot tell. `error` may be NULL. */
bool pointer_device(const void *memory, int *device, struct error *error);
bool pointer_is_host(const void *memory);

#endif
