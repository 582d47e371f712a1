/* Runs an example as its README says to, under `tutti run`. A suite ends with shell_clean. */
#ifndef TESTS_EXAMPLES_LAUNCH_H
#define TESTS_EXAMPLES_LAUNCH_H

#include "tests/tools/run_shell.h"

/* `command` is the example's name and arguments. The other ranks go on when one fails. */
struct shell *example_start(int ranks, const char *command);
/* Starts it, and waits for its end. */
struct shell *example_run(int ranks, const char *command);

/* The number that follows the last `label` in `text`. */
double number_after(const char *text, const char *label);

/* Of the running example, once it has said "rank R is process P". */
pid_t example_process(int rank);
/* Returns once the rank has stopped. */
void example_stop(int rank);

#endif
