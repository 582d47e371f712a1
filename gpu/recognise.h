/* Tells device memory from host memory, without ever loading or initialising CUDA. */
#ifndef GPU_RECOGNISE_H
#define GPU_RECOGNISE_H

#include "runtime/error.h"

/* Once backend_present has said yes. Sets the device's number, or TUTTI_NO_DEVICE. False if a
 * driver that has failed cannot tell. */
bool recognise(const void *memory, int *device, struct error *error);

#endif
