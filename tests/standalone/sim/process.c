/* Processes as fibers, and the scheduler. Every system call takes a little virtual time, and is a
 * point at which other processes run, and at which this one may be stopped or killed. */
#include "tests/standalone/sim/files.h"
#include "tests/standalone/sim/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size) \
	((void)(save), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(save, bottom, size) \
	((void)(save), (void)(bottom), (void)(size))
#endif

#define STACK_BYTES (256 * KIB)
#define DAWN (1000 * SECOND) /* the library takes a time of 0 for none */

__typeof__(mmap) __real_mmap;

struct sim sim;

static struct {
	jmp_buf context;
	const void *stack;
	size_t stack_bytes;
	void *fake_stack;
} scheduler;

/* Stacks are kept from run to run. The lowest page of each is a guard. */
static char *stack_of(const struct process *process)
{
	static char *stacks[SIM_RANKS_MAX];
	char **stack = &stacks[process->rank];

	if (*stack)
		return *stack;
	*stack = __real_mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			     -1, 0);
	if (*stack == MAP_FAILED || mprotect(*stack, 1, PROT_NONE) < 0)
		abort();
	return *stack;
}

static void leave(struct process *self)
{
	if (!_setjmp(self->context)) {
		__sanitizer_start_switch_fiber(self->ended ? NULL : &self->fake_stack,
					       scheduler.stack, scheduler.stack_bytes);
		_longjmp(scheduler.context, 1);
	}
	__sanitizer_finish_switch_fiber(self->fake_stack, NULL, NULL);
}

static void retire(struct process *process)
{
	process->ended = true;
	sim.running--;
	timers_remove(&sim.timers, &process->turn);
	files_close_all(process);
	sessions_reclaim(process);
	memory_reclaim(process);
}

static void process_main(void)
{
	struct process *self = sim.current;
	size_t files = 0;

	__sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_bytes);
	sim.program(self);
	for (size_t i = 0; i < self->file_count; i++)
		files += self->files[i] != NULL;
	if (self->bytes || self->mappings || files)
		violation("nothing leaks", "%zu bytes, %zu mappings and %zu descriptors are left",
			  self->bytes, self->mappings, files);
	retire(self);
	leave(self);
}

/* Only the first switch goes through a ucontext, since each of those makes a system call. */
static void enter(struct process *process)
{
	static ucontext_t first;

	if (!process->started) {
		getcontext(&first);
		first.uc_stack = (stack_t){.ss_sp = stack_of(process), .ss_size = STACK_BYTES};
		makecontext(&first, process_main, 0);
	}
	__sanitizer_start_switch_fiber(&scheduler.fake_stack, stack_of(process), STACK_BYTES);
	if (process->started)
		_longjmp(process->context, 1);
	process->started = true;
	setcontext(&first);
}

static void take_turn(struct timer *timer)
{
	struct process *process = OWNER(timer, struct process, turn);

	process->blocked = false;
	if (sim.now < process->stalled_until) {
		sim_after(timer, process->stalled_until - sim.now, take_turn);
		return;
	}
	sim.current = process;
	if (!_setjmp(scheduler.context))
		enter(sim.current);
	__sanitizer_finish_switch_fiber(scheduler.fake_stack, NULL, NULL);
	sim.current = NULL;
}

void sim_after(struct timer *timer, int64_t ns, void (*fire)(struct timer *))
{
	timers_remove(&sim.timers, timer);
	timer->deadline = sim.now + ns;
	timer->fire = fire;
	timers_add(&sim.timers, timer);
}

void process_pause(int64_t ns)
{
	struct process *self = sim.current;

	if (sim.observe)
		sim.observe(self);
	if (!sim.timers.first || sim.timers.first->deadline > sim.now + ns) {
		sim.now += ns;
		return;
	}
	sim_after(&self->turn, ns, take_turn);
	leave(self);
}

void process_tick(void)
{
	process_pause(1 + (int64_t)draw(&sim.chance, (uint64_t)sim.conditions.tick));
}

void process_block(int64_t until)
{
	struct process *self = sim.current;

	self->blocked = true;
	if (until != NEVER)
		sim_after(&self->turn, until - sim.now, take_turn);
	leave(self);
}

void process_wake(struct process *process)
{
	if (!process->blocked || process->ended)
		return;
	process->blocked = false;
	sim_after(&process->turn, draw_scale(&sim.chance, 16 * sim.conditions.tick), take_turn);
}

void process_halt(void)
{
	leave(sim.current);
	abort();
}

void process_kill(struct process *process)
{
	if (!process->ended)
		retire(process);
}

static void print_line(const char *format, va_list args)
{
	printf("%12.3f ms  ", (double)(sim.now - DAWN) / MILLISECOND);
	if (sim.current)
		printf("rank %d: ", sim.current->rank);
	vprintf(format, args);
	putchar('\n');
}

void trace(const char *format, ...)
{
	va_list args;

	sim.fingerprint = hash_mix(sim.fingerprint, (uint64_t)sim.now ^ sim.chance);
	if (!sim.tracing)
		return;
	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

void report_violation(const char *invariant, const char *format, ...)
{
	va_list args;

	printf("seed %" PRIu64 " breaks \"%s\":", sim.seed, invariant);
	va_start(args, format);
	print_line(format, args);
	va_end(args);
	sim.failed = true;
}

void sim_begin(uint64_t seed, int size, struct conditions conditions)
{
	sim = (struct sim){.seed = seed,
			   .chance = hash_mix(seed, 1),
			   .tracing = sim.tracing,
			   .conditions = conditions,
			   .now = DAWN,
			   .size = size,
			   .running = size,
			   .processes = sim_alloc((size_t)size * sizeof(struct process))};
	network_begin();
	for (int rank = 0; rank < size; rank++) {
		struct process *process = &sim.processes[rank];

		process->rank = process->host = rank;
		list_init(&process->blocks);
		list_init(&process->sessions);
		sim_after(&process->turn, draw_scale(&sim.chance, MILLISECOND), take_turn);
	}
}

void sim_run(void (*program)(struct process *))
{
	sim.program = program;
	while (sim.running && !sim.failed) {
		struct timer *timer = sim.timers.first;

		if (!timer) {
			report_violation("no hang", "%d ranks sleep, and nothing will wake them",
					 sim.running);
			break;
		}
		timers_remove(&sim.timers, timer);
		sim.now = timer->deadline;
		timer->fire(timer);
	}
}

void sim_end(void)
{
	for (int rank = 0; rank < sim.size; rank++)
		process_kill(&sim.processes[rank]);
	network_end();
	sim_free(sim.processes);
}
