#include "ptop/runtimes/go_records.h"

#include "ptop/unwind/arch.h"

#define OPEN_PROCESSES_MAX 64

/* Readings take one part in this many of a core, and a little more at first for the sake of short commands.
 */
#define COST_DIVISOR 2000
#define FREE_COST_NS (3 * NS_PER_MS)
/* Within that, a process is read so often that its exit loses one part in this many of its life. */
#define LOSS_DIVISOR 32
#define INTERVAL_MIN_NS (5 * NS_PER_MS)
#define INTERVAL_MAX_NS NS_PER_SEC

static bool is_open(const struct go_process *process)
{
	return process->memory_fd >= 0 || (process->awaits_memory && !process->ended_ns);
}

static int set_native(struct go_records *go, uint32_t pid, bool is_native)
{
	int id = vec_reserve(&go->is_native, 1) ?: intern_add(&go->pids, &pid, sizeof(pid));

	if (id < 0)
		return id;
	go->is_native.count = intern_count(&go->pids);
	go->is_native.items[id] = is_native;
	return 0;
}

/* After a gap in its events, the monitor tells of every member again, as if it had ended and started. */
static bool is_followed(struct go_records *go, uint32_t pid)
{
	uint64_t rate;

	vec_for_each(process, &go->processes)
		if (process->pid == pid && is_open(process) &&
		    (process->awaits_memory ||
		     memory_read_afresh(process->memory_fd, process->layout.rates[GO_HEAP], &rate,
					sizeof(rate)) == 0)) {
			process->ended_ns = 0;
			return true;
		}
	return false;
}

int go_records_see_program(struct go_records *go, const struct space_change *change,
			   const struct binary *program)
{
	bool is_go = program->module && module_gopclntab(program->module);
	struct go_process process = {
		.pid = change->pid,
		.memory_fd = -1,
		.awaits_memory = true,
		.is_newborn = go->opened_ns && change->time_ns >= go->opened_ns,
		.started_ns = change->time_ns,
		.text = { change->start, change->end, change->file_offset, change->file },
	};
	size_t open_count = 0;

	if (!(go->reader.ledger->axes & RUNTIME_AXES) || go->closed_ns)
		return is_go;
	if (set_native(go, change->pid, !is_go) < 0)
		return -ENOMEM;
	if (!is_go || is_followed(go, change->pid))
		return is_go;
	if (!go->reader.memory) {
		go->reader.memory = malloc(sizeof(*go->reader.memory));
		go->reader.first_ticks = arch_go_ticks();
		go->reader.first_ns = clock_ns(CLOCK_MONOTONIC);
		memcpy(go->reader.random, &go->reader.first_ticks, sizeof(go->reader.random));
	}
	vec_for_each(other, &go->processes)
		open_count += is_open(other);
	go_process_give_up(&process, open_count >= OPEN_PROCESSES_MAX
					     ? -EMFILE
					     : go_layout_find(program, &process.text, &process.layout));
	return !go->reader.memory ? -ENOMEM : vec_push(&go->processes, process) ?: 1;
}

void go_records_see_end(struct go_records *go, const struct space_change *change)
{
	int id = intern_find(&go->pids, &change->pid, sizeof(change->pid));

	if (id >= 0 && !go->opened_ns)
		go->is_native.items[id] = false;
	vec_for_each(process, &go->processes) {
		if (process->pid != change->pid || process->ended_ns)
			continue;
		process->ended_ns = change->time_ns;
		if (!go->opened_ns)
			close_fd(&process->memory_fd);
	}
}

bool go_records_awaits_memory(const struct go_records *go, uint32_t pid)
{
	vec_for_each(process, &go->processes)
		if (process->pid == pid && process->awaits_memory)
			return true;
	return false;
}

int go_records_take_memory(struct go_records *go, uint32_t pid, int fd, int error)
{
	auto_close int memory_fd = fd;

	vec_for_each(process, &go->processes) {
		if (process->pid != pid || !process->awaits_memory)
			continue;
		process->awaits_memory = false;
		process->open_error = error;
		/* If it has ended, this is the memory of the program that followed it. */
		go_process_give_up(process, process->ended_ns || error == ESRCH ? -ESRCH
					    : error				? -EACCES
										: 0);
		if (process->lists[GO_HEAP].problem || go->closed_ns)
			return 0;
		process->memory_fd = take_fd(&memory_fd);
		go->due_ns = MIN(go->due_ns, clock_ns(CLOCK_MONOTONIC) + INTERVAL_MIN_NS);
		return go->opened_ns && !process->is_newborn ? go_process_read(process, &go->reader) : 0;
	}
	return 0;
}

static uint64_t paid_until_ns(const struct go_records *go)
{
	return go->since_ns + (MAX(go->spent_ns, FREE_COST_NS) - FREE_COST_NS) * COST_DIVISOR;
}

static int read_all(struct go_records *go)
{
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = clock_ns(CLOCK_MONOTONIC),
		 youngest_ns = 0;

	vec_for_each(process, &go->processes) {
		if (go_process_read(process, &go->reader) < 0)
			return -ENOMEM;
		if (process->memory_fd >= 0)
			youngest_ns = MAX(youngest_ns, MAX(process->started_ns, go->since_ns));
	}
	go->spent_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	uint64_t interval_ns =
		MIN(MAX((now_ns - youngest_ns) / LOSS_DIVISOR, INTERVAL_MIN_NS), INTERVAL_MAX_NS);

	go->due_ns = youngest_ns ? MAX(now_ns + interval_ns, paid_until_ns(go)) : UINT64_MAX;
	return 0;
}

int go_records_open_window(struct go_records *go)
{
	go->opened_ns = go->since_ns = clock_ns(CLOCK_MONOTONIC);
	return read_all(go);
}

int go_records_close_window(struct go_records *go)
{
	int result;

	go->closed_ns = clock_ns(CLOCK_MONOTONIC);
	result = read_all(go);
	vec_for_each(process, &go->processes)
		result = result ?: go_process_book_survivors(process, &go->reader);
	go->due_ns = UINT64_MAX;
	return result;
}

void go_records_reopen_window(struct go_records *go)
{
	size_t kept = 0;

	vec_for_each(process, &go->processes) {
		if (process->ended_ns && !process->awaits_memory) {
			go_process_close(process);
			continue;
		}
		process->sampled_bytes = process->judged_bytes = 0;
		for (int profile = 0; profile < GO_PROFILE_COUNT; profile++)
			process->lists[profile].rate_changed = false;
		go->processes.items[kept++] = *process;
	}
	go->processes.count = kept;
	go->opened_ns = go->closed_ns;
	go->closed_ns = 0;
	go->due_ns = kept ? MAX(go->opened_ns + INTERVAL_MAX_NS, paid_until_ns(go)) : UINT64_MAX;
}

int go_records_carry_stacks(struct go_records *go, const struct intern *earlier_stacks)
{
	vec_for_each(process, &go->processes)
		for (int profile = 0; profile < GO_PROFILE_COUNT; profile++)
			vec_for_each(bucket, &process->lists[profile].buckets.all)
				if (stacks_carry(go->reader.stacks.stacks, earlier_stacks, &bucket->stack) <
				    0)
					return -ENOMEM;
	return 0;
}

void go_records_free(struct go_records *go)
{
	vec_for_each(process, &go->processes)
		go_process_close(process);
	vec_free(&go->processes);
	intern_free(&go->pids);
	vec_free(&go->is_native);
	vec_free(&go->reader.stacks.sites);
	free(go->reader.memory);
}

int go_records_wait_ms(const struct go_records *go, int longest_ms)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), left_ns = MAX(go->due_ns, now_ns) - now_ns;

	return go->opened_ns && left_ns < longest_ms * NS_PER_MS ? (int)howmany(left_ns, NS_PER_MS)
								 : longest_ms;
}

int go_records_poll(struct go_records *go)
{
	return go_records_wait_ms(go, 1) ? 0 : read_all(go);
}
