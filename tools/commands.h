/* The subcommands of `tutti`. Each gets its own name as argv[0], and returns the exit status. */
#ifndef TUTTI_TOOLS_COMMANDS_H
#define TUTTI_TOOLS_COMMANDS_H

int run_main(int argc, char **argv);
int bench_main(int argc, char **argv);

#endif
