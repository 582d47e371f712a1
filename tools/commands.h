/* The subcommands of `tutti`. Each gets its own name as argv[0], and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

#define RANKS_MAX 1024 /* the most ranks that a command starts */

int run_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int doctor_main(int argc, char **argv);

#endif
