/* The CUDA backend, as coll/backend.h describes one. */
#ifndef GPU_BACKEND_H
#define GPU_BACKEND_H

#include "coll/backend.h"

extern const struct backend cuda_backend;

#endif
