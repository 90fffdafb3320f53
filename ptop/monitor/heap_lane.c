#include "ptop/monitor/heap_lane.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

#include "ptop/unwind/arch.h"

/* Each takes a while to close, one after another before Linux 6.6. */
#define STAYING_LINKS_MAX 32
/* Each probe adds to the cost of a burst, so functions not yet seen in use are left out of most. */
#define UNCALLED_RARITY 5

void emulated_stub(size_t size), stepped_stub(size_t size);
__asm__(".pushsection .text; .balign 4; .local emulated_stub, stepped_stub\n"
	"emulated_stub: " ARCH_EMULATED_STUB "\n"
	"stepped_stub: " ARCH_STEPPED_STUB "\n"
	".popsection");

int heap_lane_add(struct heap_lane *heap, const struct files *files, const struct allocator *allocator)
{
	if (allocator->file >= files->all.count)
		return -EPERM;

	const struct mapped_file *file = &files->all.items[allocator->file];

	for (size_t i = 0; i < allocator->count; i++)
		if (allocator->functions[i].file_offset < file->code_start ||
		    allocator->functions[i].file_offset >= file->code_end)
			return -EPERM;
	if (heap->allocator_count < ALLOCATORS_MAX) {
		heap->allocators[heap->allocator_count] = (struct known_allocator){ *allocator, file->fd };
		heap->allocator_count++;
	}
	return 0;
}

static bool is_java(const struct known_allocator *allocator)
{
	uint32_t role = allocator->found.functions[0].role;

	return role == HEAP_JAVA_BUFFER || role == HEAP_JAVA_OBJECT;
}

bool heap_lane_knows_java(const struct heap_lane *heap)
{
	for (size_t i = 0; i < heap->allocator_count; i++)
		if (is_java(&heap->allocators[i]))
			return true;
	return false;
}

static void add_probe(struct uprobe_request *request, uint64_t file_offset, struct heap_cookie cookie)
{
	request->offsets[request->count] = file_offset;
	memcpy(&request->cookies[request->count++], &cookie, sizeof(cookie));
}

static int attach_allocator(struct lane *lane, pid_t pid, size_t index, bool to_stay)
{
	struct heap_lane *heap = lane->state;
	const struct known_allocator *allocator = &heap->allocators[index];
	const struct probe *probes = lane->probes->all;
	struct uprobe_request calls = { probes[PROBE_HEAP_CALL].program, allocator->fd, pid };
	struct uprobe_request returns = { probes[PROBE_HEAP_RETURN].program, allocator->fd, pid, true };
	bool following = lane->probes->shared->following_blocks && !is_java(allocator);

	for (size_t i = 0; i < allocator->found.count; i++) {
		const struct allocator_function *function = &allocator->found.functions[i];
		bool is_rare = !to_stay && !(lane->probes->shared->called_functions[index] >> i & 1);
		struct heap_cookie cookie = { function->role, function->is_stepped, index, i,
					      is_rare ? UNCALLED_RARITY : 1 };

		if (is_rare && !heap->probes_uncalled)
			continue;
		if (following || function->role != HEAP_FREE)
			add_probe(&calls, function->file_offset, cookie);
		if (following && function->role != HEAP_FREE && function->role != HEAP_NEW)
			add_probe(&returns, function->file_offset, cookie);
	}

	/* A call that is seen must have its return seen too. */
	int result = uprobes_attach(&heap->uprobes, &returns) ?: uprobes_attach(&heap->uprobes, &calls);

	return result == 0 || result == -ESRCH ? 0
					       : probes_fail(lane->probes, PROBE_HEAP_CALL, "attach", result);
}

static bool kernel_is_within(const char *first, const char *end)
{
	struct utsname kernel;

	uname(&kernel);
	return strverscmp(kernel.release, first) >= 0 && strverscmp(kernel.release, end) < 0;
}

/* A return probe swaps the return address for the kernel's own. Trying whether that kills is not an option.
 */
#if defined(__x86_64__)
static const char *harm_from_return_probes(pid_t pid)
{
	auto_close int process_fd = process_open(pid);
	auto_buffer struct buffer status = {};

	/* CVE-2025-21834. A process can install its filter at any moment. */
	if (kernel_is_within("6.11", "6.12.14") || kernel_is_within("6.13", "6.13.3"))
		return "on this kernel, a return probe kills a process that has a seccomp filter; 6.12.14 and 6.13.3 mend that";
	if (kernel_is_within("6.6", "6.11") && process_read(process_fd, "status", &status) == 0 &&
	    strstr((char *)status.items, "\nx86_Thread_features:\tshstk"))
		return "before Linux 6.11, a return probe kills a process that has a shadow stack";
	return NULL;
}
#else
static const char *harm_from_return_probes(pid_t pid)
{
	const unsigned long has_guarded_control_stack = 1UL << 32;

	(void)pid;
	if ((getauxval(AT_HWCAP) & has_guarded_control_stack) && kernel_is_within("6.13", "6.18"))
		return "before Linux 6.18, a return probe kills a process that has a guarded control stack";
	return NULL;
}
#endif

/* A JVM's own calls to malloc are mostly its compilers', and would drown what the program allocates. */
static int attach_process(struct lane *lane, pid_t pid, bool to_stay)
{
	struct heap_lane *heap = lane->state;
	struct member member = {};
	int result = 0;

	probes_find_member(lane->probes, pid, &member);
	for (size_t index = 0; result == 0 && index < heap->allocator_count; index++) {
		size_t known = intern_count(&heap->attached), pair[] = { pid, index };

		if (is_java(&heap->allocators[index]) != member.is_jvm ||
		    intern_add(&heap->attached, pair, sizeof(pair)) != (int)known)
			continue;
		if (lane->probes->shared->following_blocks &&
		    (heap->why_not_following = harm_from_return_probes(pid)))
			lane->probes->shared->following_blocks = false;
		result = attach_allocator(lane, pid, index, to_stay);
	}
	return result;
}

static void detach(struct lane *lane)
{
	struct heap_lane *heap = lane->state;

	/* Frees go unseen from now on. */
	lane->probes->shared->following_blocks = false;
	uprobes_detach(&heap->uprobes);
	intern_free(&heap->attached);
}

/* It may have got probes on malloc while it was still the shell that started it. */
static void see_jvm(struct lane *lane, pid_t pid)
{
	struct heap_lane *heap = lane->state;

	heap->saw_jvm = true;
	heap->why_not_following =
		"a JVM frees objects by collecting garbage, which no probe sees; a leak still shows in the RSS slope";
	lane->probes->shared->following_blocks = false;
	for (size_t index = 0; index < heap->allocator_count; index++)
		if (!is_java(&heap->allocators[index]) &&
		    intern_find(&heap->attached, (size_t[]){ pid, index }, 2 * sizeof(size_t)) >= 0)
			detach(lane);
}

static int compare_pids(const void *a, const void *b)
{
	return compare_numbers(*(const pid_t *)a, *(const pid_t *)b);
}

/* A burst probes one process, each in turn. Go's heap is read from its runtime instead. */
static int attach(struct lane *lane, bool to_stay)
{
	struct heap_lane *heap = lane->state;
	auto_vec vec_of(pid_t) pids = {};
	struct member member;
	int result = 0;

	probes_for_each_member(pid, lane->probes) {
		if (!probes_find_member(lane->probes, pid, &member) || member.is_go)
			continue;
		if (member.is_jvm)
			see_jvm(lane, pid);
		if (vec_push(&pids, pid) < 0)
			return -ENOMEM;
	}
	heap->saw_native_process |= pids.count > 0;
	if (!pids.count || !heap->allocator_count)
		return 0;
	vec_sort(&pids, compare_pids);
	heap->probes_uncalled = heap->turn / pids.count % UNCALLED_RARITY == 0;
	if (!to_stay)
		return attach_process(lane, pids.items[heap->turn++ % pids.count], false) ?: (int)pids.count;
	for (size_t i = 0; result == 0 && i < pids.count; i++) {
		result = attach_process(lane, pids.items[i], true);
		/* One process may have that many alone, with an allocator that replaces the C library's. */
		if (result == 0 && pids.count > 1 &&
		    MAX(heap->uprobes.links.count, pids.count) > STAYING_LINKS_MAX) {
			heap->why_not_following =
				"the target has too many processes to probe them all at once";
			result = -E2BIG;
		}
	}
	return result ?: 1;
}

struct own_code {
	uintptr_t address;
	uint64_t file_offset;
};

static int find_own_code(void *context, const struct process_mapping *mapping)
{
	struct own_code *code = context;

	code->file_offset = code->address - mapping->start + mapping->file_offset;
	return code->address >= mapping->start && code->address < mapping->end;
}

static void call_emulated_stub(void)
{
	emulated_stub(1);
}

static void call_stepped_stub(void)
{
	stepped_stub(1);
}

static int calibrate(struct lane *lane)
{
	struct heap_lane *heap = lane->state;
	struct probes_bpf__bss *shared = lane->probes->shared;
	auto_close int self_fd = process_open(getpid()), file_fd = openat(self_fd, "exe", O_PATH | O_CLOEXEC);
	struct uprobe_request request = { lane->probes->all[PROBE_HEAP_CALL].program, file_fd, getpid() };
	struct heap_cookie as_malloc = { HEAP_MALLOC, .rarity = 1 };
	struct own_code stub = { (uintptr_t)emulated_stub };

	if (process_each_code_mapping(self_fd, find_own_code, &stub) != 1)
		return -ENOENT;
	add_probe(&request, stub.file_offset, as_malloc);
	add_probe(&request, stub.file_offset + ((uintptr_t)stepped_stub - stub.address), as_malloc);

	/* These go when the first real ones do, which saves a wait. */
	int result = uprobes_attach(&heap->uprobes, &request);

	if (result < 0)
		return result;
	uint32_t stepped_ns = lane_time(lane, call_stepped_stub),
		 emulated_ns = lane_time(lane, call_emulated_stub);

	shared->stepped_cost_ns = stepped_ns;
	shared->gates[LANE_HEAP].hit_cost_ns = shared->return_cost_ns = emulated_ns;
	return 0;
}

int heap_lane_prepare(struct lane *lane, struct heap_lane *heap)
{
	static const struct lane_control control = { attach, detach };

	lane->state = heap;
	lane->control = &control;
	lane->lingers = !lane->probes->has_multi_uprobes;
	heap->uprobes.multi = lane->probes->has_multi_uprobes;
	heap->turn = arc4random();

	int result = calibrate(lane);

	if (result < 0)
		return probes_fail(lane->probes, PROBE_HEAP_CALL, "attach", result);
	lane->probes->shared->following_blocks = lane->probes->all[PROBE_HEAP_RETURN].program;
	result = attach(lane, true);
	lane->starts_on = result >= 0;
	if (result < 0)
		detach(lane);
	return result == -E2BIG ? 0 : MIN(result, 0);
}

void heap_lane_close(struct heap_lane *heap)
{
	uprobes_detach(&heap->uprobes);
	intern_free(&heap->attached);
}
