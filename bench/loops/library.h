/* What measure.c needs from the library under test. with_tutti.c and with_mpi.c each provide it. */
#ifndef BENCH_LOOPS_LIBRARY_H
#define BENCH_LOOPS_LIBRARY_H

#include <stdint.h>
#include <uv.h>

/* Joins a job of two, and returns the rank. `way` says how MPI's end is noticed. */
int library_open(uv_loop_t *loop, const char *way);
void library_close(void);

/* Starts a sum in place, and calls `done` from the loop. One at a time. */
void library_sum(float *values, size_t count, void (*done)(void));

/* Blocks, and leaves the larger of the ranks' values in each place. */
void library_max(int64_t *values, size_t count);

_Noreturn void give_up(const char *why);

#endif
