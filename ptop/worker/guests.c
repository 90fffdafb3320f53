#include "ptop/worker/guests.h"

#include <fnmatch.h>

#include "ptop/runtimes/jit/jit.h"
#include "ptop/runtimes/memory.h"

#define GUESTS_MAX 4096
#define NOTES_MAX 16

/* The loader needs about this long to map the rest of a program. */
#define WAIT_MIN_NS (3 * NS_PER_MS)
/* Waits grow with a process's age, so that one costs it this part of its life so far. */
#define AGE_DIVISOR 8
#define RETRY_MAX_NS NS_PER_SEC
/* By this age, the reason why a runtime cannot be attached yet is worth a note. */
#define LATE_NS (500 * NS_PER_MS)
/* A fork that was made while its parent's recipe was on its way does not have it. */
#define RECIPE_DELAY_MAX_NS NS_PER_SEC

static struct guest *guest_of(struct runtime_process *process)
{
	return (struct guest *)((char *)process - offsetof(struct guest, process));
}

static struct guest *find_guest(const struct guests *guests, uint32_t pid)
{
	const struct space *space = spaces_find(guests->spaces, pid);

	return space ? space->guest : NULL;
}

static void keep_note(struct guests *guests, const struct error *text)
{
	if (intern_count(&guests->notes) < NOTES_MAX)
		intern_add(&guests->notes, text->text, strlen(text->text));
}

static void add_note(struct runtime_process *process, const struct error *text)
{
	keep_note(guest_of(process)->owner, text);
}

static void note_loss(struct guests *guests, const struct runtime *runtime, const char *reason)
{
	struct error note;

	if (runtime->mapping)
		error_format(&note, "%s functions are not named, and stacks have native frames only: %s",
			     runtime->name, reason);
	else
		error_format(&note, "samples carry no trace ids or other labels from %s: %s", runtime->name,
			     reason);
	keep_note(guests, &note);
}

static int open_memory(struct guest *guest)
{
	struct error reason;

	if (guest->memory != -EAGAIN)
		return guest->memory;
	guest->memory = guest->owner->borrow(guest->owner->context, CHANNEL_BORROW, &guest->name);
	if (guest->memory >= 0 || guest->memory == -ESRCH || !guest->speaking)
		return guest->memory;
	error_format(&reason,
		     "the process's memory cannot be opened (%s); let ptop trace it in the security policy",
		     strerror(-guest->memory));
	note_loss(guest->owner, guest->speaking->runtime, reason.text);
	return guest->memory;
}

static int read_own_memory(struct guest *guest, uint64_t address, void *out, size_t size)
{
	int fd = open_memory(guest);

	return fd < 0 ? -ESRCH : memory_read_afresh(fd, address, out, size);
}

/* A short fork is gone before its samples are read, but it ran the code of the process that it came from. */
static int read_memory(struct runtime_process *process, uint64_t address, void *out, size_t size)
{
	struct guest *guest = guest_of(process);
	const struct attachment *speaking = guest->speaking;
	int result = speaking->runtime->needs_memory ? read_own_memory(guest, address, out, size) : -EFAULT;

	if (result != -ESRCH || !speaking->attached)
		return result;

	struct guest *origin = find_guest(guest->owner, speaking->attached->origin.pid);

	if (!origin || origin == guest || origin->name.born_ns != speaking->attached->origin.born_ns)
		return result;
	return read_own_memory(origin, address, out, size);
}

static int open_code_file(struct runtime_process *process)
{
	const struct guest *guest = guest_of(process);

	return guest->owner->borrow(guest->owner->context, CHANNEL_BORROW_CODE_FILE, &guest->name);
}

static bool describe_file(const struct guest *guest, const struct region *region, struct runtime_file *ret)
{
	const struct binary *binary = binaries_get(guest->owner->binaries, region->file);
	const struct space *space = spaces_find(guest->owner->spaces, guest->name.pid);
	uint64_t address;

	if (!binary || !binary->module || binary_has_changed(binary) ||
	    module_code_address_of(binary->module, region->file_offset, region->end - region->start,
				   &address) < 0)
		return false;
	*ret = (struct runtime_file){ binary->module, binary->path, region->start - address,
				      space && space->program == region->file };
	return true;
}

static bool find_file(struct runtime_process *process, const char *pattern, struct runtime_file *ret)
{
	const struct guest *guest = guest_of(process);
	const struct binaries *binaries = guest->owner->binaries;
	const struct space *space = spaces_find(guest->owner->spaces, guest->name.pid);

	for (size_t i = 0; space && i < space->regions.count; i++) {
		const struct region *region = &space->regions.items[i];

		if (region->file < binaries->files.count &&
		    (pattern ? fnmatch(pattern, basename(binaries->files.items[region->file]->path), 0) == 0
			     : region->file == space->program) &&
		    describe_file(guest, region, ret))
			return true;
	}
	return false;
}

static int send_recipe(const struct guest *guest, enum recipe_slot slot, const struct recipe *recipe)
{
	return guest->owner->send_recipe(guest->owner->context,
					 &(struct recipe_order){ guest->name, slot, *recipe });
}

static int set_recipe(struct runtime_process *process, enum recipe_slot slot, const struct recipe *recipe)
{
	struct guest *guest = guest_of(process);
	struct attached *attached = guest->speaking->attached;
	int result = 0;

	attached->recipes[slot] = *recipe;
	attached->recipes_sent_ns = clock_ns(CLOCK_MONOTONIC);
	if (attached->users == 1)
		return send_recipe(guest, slot, recipe);
	vec_for_each(space, &guest->owner->spaces->all)
		for (size_t i = 0; result == 0 && space->guest && i < space->guest->count; i++)
			if (space->guest->attachments[i].attached == attached)
				result = send_recipe(space->guest, slot, recipe);
	return result;
}

static void release(struct attachment *attachment)
{
	struct attached *attached = take_pointer(attachment->attached);

	if (!attached || --attached->users)
		return;
	if (attached->state && attachment->runtime->detach)
		attachment->runtime->detach(attached->state);
	free(attached);
}

static void remove_guest(struct guests *guests, struct space *space)
{
	auto_free struct guest *guest = take_pointer(space->guest);

	if (!guest)
		return;
	for (size_t i = 0; i < guest->count; i++)
		release(&guest->attachments[i]);
	close_fd(&guest->memory);
	guests->count--;
}

void guests_free(struct guests *guests)
{
	vec_for_each(space, &guests->spaces->all)
		remove_guest(guests, space);
	intern_free(&guests->notes);
}

static struct guest *add_guest(struct guests *guests, struct space *space, uint32_t pid)
{
	space->guest = malloc(sizeof(*space->guest));
	if (!space->guest)
		return NULL;
	*space->guest = (struct guest){ { pid, read_memory, find_file, set_recipe, add_note, open_code_file },
					guests,
					{ pid, space->born_ns },
					.memory = -EAGAIN };
	guests->count++;
	return space->guest;
}

static void schedule(struct guests *guests, struct attachment *attachment, uint64_t now_ns)
{
	attachment->due_ns =
		now_ns + MIN(MAX((now_ns - attachment->found_ns) / AGE_DIVISOR, WAIT_MIN_NS), RETRY_MAX_NS);
	guests->due_ns = MIN(guests->due_ns ?: UINT64_MAX, attachment->due_ns);
}

/* `attached` is the state to share, or NULL for a runtime that is yet to be attached. */
static int add_attachment(struct guests *guests, struct space *space, uint32_t pid,
			  const struct runtime *runtime, struct region region, struct attached *attached)
{
	struct guest *guest = space->guest;

	if (!guest && guests->count == GUESTS_MAX) {
		note_loss(guests, runtime, "too many processes hold a runtime at once");
		return 0;
	}
	if (!guest && !(guest = add_guest(guests, space, pid)))
		return -ENOMEM;
	for (size_t i = 0; i < guest->count; i++)
		if (guest->attachments[i].runtime == runtime)
			return 0;
	if (guest->count == GUEST_RUNTIMES_MAX)
		return 0;

	struct attachment *attachment = &guest->attachments[guest->count++];

	*attachment = (struct attachment){ runtime, region, attached, clock_ns(CLOCK_MONOTONIC) };
	if (attached)
		attached->users++;
	else
		schedule(guests, attachment, attachment->found_ns);
	return 0;
}

static int inherit(struct guests *guests, struct space *space, const struct space_change *fork,
		   const struct attachment *from)
{
	struct attached *attached = from->runtime->is_inherited ? from->attached : NULL;
	int result = from->attached || from->due_ns
			     ? add_attachment(guests, space, fork->pid, from->runtime, from->region, attached)
			     : 0;
	const struct guest *child = space->guest;

	for (int slot = 0; result == 0 && child && attached && slot < RECIPE_SLOT_COUNT; slot++)
		if (attached->recipes[slot].links_max &&
		    fork->time_ns < attached->recipes_sent_ns + RECIPE_DELAY_MAX_NS)
			result = send_recipe(child, slot, &attached->recipes[slot]);
	return result;
}

/* A bit for each runtime of the table that the file holds. */
static uint32_t runtimes_in(struct binaries *binaries, uint32_t file, bool is_program)
{
	struct binary *binary = binaries->files.items[file];

	for (size_t i = 0; runtime_table[i]; i++) {
		const struct runtime *runtime = runtime_table[i];

		if ((binary->runtimes_sought >> i & 1) ||
		    !(is_program || (runtime->may_be_in && runtime->may_be_in(basename(binary->path)))))
			continue;
		binary->runtimes_sought |= 1U << i;
		if (binaries_get(binaries, file)->module && runtime->recognise(binary->module, binary->path))
			binary->runtimes_found |= 1U << i;
	}
	return binary->runtimes_found;
}

static int observe_mapping(struct guests *guests, struct space *space, const struct space_change *change)
{
	bool is_program = change->kind == SPACE_MAPPED_PROGRAM;
	uint32_t found = runtimes_in(guests->binaries, change->file, is_program);
	struct region region = { change->start, change->end, change->file_offset, change->file };
	int result = 0;

	if (is_program)
		guests->newest_program_ns = change->time_ns;
	if (found)
		guests->newest_runtime_ns = change->time_ns;
	for (size_t i = 0; result == 0 && found >> i; i++)
		if (found >> i & 1)
			result = add_attachment(guests, space, change->pid, runtime_table[i], region, NULL);
	return result;
}

/* Any process with code in no file may write a map of it. The kernel's own such page is in every process. */
static int observe_anonymous(struct guests *guests, struct space *space, const struct space_change *change)
{
	size_t earlier_count = guests->count;
	int result = change->start > INT64_MAX
			     ? 0
			     : add_attachment(guests, space, change->pid, &jit_runtime,
					      (struct region){ .file = FILE_ANONYMOUS }, NULL);

	if (guests->count > earlier_count)
		guests->newest_runtime_ns = MAX(guests->newest_runtime_ns, change->time_ns);
	return result;
}

int guests_observe(void *context, struct space *space, const struct space_change *change)
{
	struct guests *guests = context;

	if (change->kind == SPACE_MAPPED && change->file == FILE_ANONYMOUS)
		return observe_anonymous(guests, space, change);
	if (change->kind == SPACE_MAPPED || change->kind == SPACE_MAPPED_PROGRAM)
		return change->file < guests->binaries->files.count ? observe_mapping(guests, space, change)
								    : 0;
	remove_guest(guests, space);

	const struct guest *parent = change->kind == SPACE_FORKED ? find_guest(guests, change->parent) : NULL;
	int result = 0;

	for (size_t i = 0; result == 0 && parent && i < parent->count; i++)
		result = inherit(guests, space, change, &parent->attachments[i]);
	return result;
}

/* A failure that is not the runtime's fault leaves `error` empty. */
static int call_attach(struct guest *guest, struct attachment *attachment, struct error *error)
{
	const struct runtime *runtime = attachment->runtime;
	struct runtime_file file = {};
	uint8_t byte;

	guest->speaking = attachment;
	if (runtime->needs_memory && open_memory(guest) < 0)
		return -ESRCH;
	if (runtime != &jit_runtime && !describe_file(guest, &attachment->region, &file))
		return error_set(error, -ENOEXEC, "its file was overwritten");
	attachment->attached = malloc(sizeof(*attachment->attached));
	if (!attachment->attached)
		return -ENOMEM;
	*attachment->attached = (struct attached){ .users = 1, .origin = guest->name };

	int result = runtime->attach(&guest->process, &file, &attachment->attached->state, error);

	if (result == 0)
		return 0;
	release(attachment);
	if (runtime->needs_memory && read_own_memory(guest, 0, &byte, sizeof(byte)) == -ESRCH)
		*error = (struct error){ "" };
	return result;
}

static int attach(struct guest *guest, struct attachment *attachment, uint64_t now_ns)
{
	struct error error = { "" };
	int result = call_attach(guest, attachment, &error);

	guest->speaking = NULL;
	attachment->due_ns = 0;
	if (result == -EAGAIN)
		schedule(guest->owner, attachment, now_ns);
	if (result < 0 && error.text[0] && (result != -EAGAIN || now_ns - attachment->found_ns > LATE_NS))
		note_loss(guest->owner, attachment->runtime, error.text);
	return result == -ENOMEM ? result : 0;
}

bool guests_are_due(const struct guests *guests)
{
	return guests->due_ns && guests->due_ns <= clock_ns(CLOCK_MONOTONIC);
}

int guests_attach(struct guests *guests, bool all)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result = 0;

	guests->due_ns = 0;
	vec_for_each(space, &guests->spaces->all) {
		for (size_t i = 0; result == 0 && space->guest && i < space->guest->count; i++) {
			struct attachment *attachment = &space->guest->attachments[i];

			if (attachment->due_ns && (all || attachment->due_ns <= now_ns))
				result = attach(space->guest, attachment, now_ns);
			else if (attachment->due_ns)
				guests->due_ns = MIN(guests->due_ns ?: UINT64_MAX, attachment->due_ns);
		}
	}
	return result;
}

void guests_open_window(struct guests *guests)
{
	if (guests->count)
		guests->newest_runtime_ns = clock_ns(CLOCK_MONOTONIC);
}

int guests_wait_ms(const struct guests *guests, int longest_ms)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t wait_ns =
		MIN(now_ns - guests->newest_program_ns, (now_ns - guests->newest_runtime_ns) / AGE_DIVISOR);

	wait_ns = MAX(wait_ns, WAIT_MIN_NS);
	if (guests->due_ns)
		wait_ns = MIN(wait_ns, MAX(guests->due_ns, now_ns) - now_ns);
	return MIN(howmany(wait_ns, NS_PER_MS), (uint64_t)longest_ms);
}
