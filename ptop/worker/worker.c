#include "ptop/worker/worker.h"

#include <bpf/libbpf.h>
#include <malloc.h>
#include <poll.h>

#include "ptop/worker/guests.h"
#include "ptop/worker/output.h"
#include "ptop/worker/sandbox.h"
#include "ptop/worker/survey.h"

#define HEAP_AXES (AXIS_BIT(AXIS_ALLOC) | AXIS_BIT(AXIS_INUSE))
#define NEWS                                                                                       \
	(WIRE_BIT(CHANNEL_FILE) | WIRE_BIT(CHANNEL_MISSING_FILE) | WIRE_BIT(CHANNEL_CHANGE) |      \
	 WIRE_BIT(CHANNEL_LABELS) | WIRE_BIT(CHANNEL_SURVEY) | WIRE_BIT(CHANNEL_AXIS) |            \
	 WIRE_BIT(CHANNEL_MEMORY) | WIRE_BIT(CHANNEL_NO_MEMORY) | WIRE_BIT(CHANNEL_WINDOW_OPENS) | \
	 WIRE_BIT(CHANNEL_WINDOW_CLOSES) | WIRE_BIT(CHANNEL_REPLICA) | WIRE_BIT(CHANNEL_FINISH))

struct worker {
	int socket, ring_fd;
	struct ring_buffer *ring;
	struct spaces spaces;
	struct binaries binaries;
	struct sites sites;
	struct names names;
	struct accounts accounts;
	struct axis_report reports[AXIS_COUNT];
	struct guests guests;
	bool owes_survey;
	uint64_t synced_ns, newest_change_ns;
	bool must_send;
	struct window_totals totals;
};

static int report_allocator(struct worker *worker, struct binary *binary)
{
	struct allocator allocator;
	bool is_new = !binary->was_surveyed && (worker->accounts.settings.axes & HEAP_AXES);

	binary->was_surveyed = true;
	if (!is_new || !survey_allocator(binary, &allocator))
		return 0;
	return channel_send(worker->socket, CHANNEL_ALLOCATOR, &allocator, -1);
}

/* Tells the monitor what it needs to know of a new mapping in order to probe the process. */
static int survey(struct worker *worker, const struct space_change *change)
{
	struct account *account = accounts_find(&worker->accounts, change->replica);
	bool is_program = change->kind == SPACE_MAPPED_PROGRAM;

	if (!account)
		return 0;
	if (is_program && account->program == FILE_ANONYMOUS)
		account->program = change->file;
	if (change->kind == SPACE_CLEARED)
		go_records_see_end(&account->go, change);
	if (change->file >= worker->binaries.files.count ||
	    !(is_program || (change->kind == SPACE_MAPPED &&
			     survey_may_hold_allocator(worker->binaries.files.items[change->file]->path))))
		return 0;

	struct binary *binary = binaries_get(&worker->binaries, change->file);
	int is_go = is_program ? go_records_see_program(&account->go, change, binary) : 0;

	if (is_go < 0 || !binary->module)
		return is_go;
	if (!is_go)
		return report_allocator(worker, binary);
	return channel_send(worker->socket, CHANNEL_GO_PROCESS, &change->pid, -1);
}

static void describe(struct accounts *accounts, const struct numbered_replica *replica)
{
	struct account *account = accounts_find(accounts, replica->number);

	if (!account)
		return;
	account->is_described = true;
	account->replica = replica->report;
}

/* Reads one message and acts on it if it is news. Returns its type, which may also be one of `replies`. */
static int receive(struct worker *worker, uint32_t replies, int *ret_fd)
{
	union channel_message message;
	auto_close int fd = -1;
	int type = channel_receive(worker->socket, NEWS | replies, &message, &fd);

	switch (type) {
	case CHANNEL_FILE:
	case CHANNEL_MISSING_FILE:
		return binaries_add(&worker->binaries, message.file.path, take_fd(&fd)) ?: type;
	case CHANNEL_CHANGE:
		worker->newest_change_ns = message.change.time_ns;
		return accounts_meet(&worker->accounts, message.change.replica) ?: spaces_queue(&worker->spaces, &message.change) ?: survey(worker, &message.change) ?: type;
	case CHANNEL_LABELS:
		return accounts_name_labels(&worker->accounts, &message.labels) ?: type;
	case CHANNEL_SURVEY:
		worker->owes_survey = true;
		break;
	case CHANNEL_MEMORY:
	case CHANNEL_NO_MEMORY:
		return accounts_take_memory(&worker->accounts, message.memory.pid, take_fd(&fd),
					    message.memory.error)
			       ?: type;
	case CHANNEL_WINDOW_OPENS:
		guests_open_window(&worker->guests);
		return accounts_open_window(&worker->accounts) ?: channel_send(worker->socket, CHANNEL_READY, NULL, -1) ?: type;
	case CHANNEL_WINDOW_CLOSES:
		worker->accounts.window_is_open = false;
		return accounts_close_window(&worker->accounts) ?: type;
	case CHANNEL_REPLICA:
		describe(&worker->accounts, &message.replica);
		break;
	case CHANNEL_AXIS:
		worker->reports[message.axis.axis] = message.axis;
		break;
	case CHANNEL_FINISH:
		worker->must_send = true;
		worker->totals = message.finish;
		break;
	case CHANNEL_SYNCED:
		worker->synced_ns = message.time_ns;
		break;
	case CHANNEL_NOT_LENT:
		*ret_fd = -(int)message.memory.error;
		break;
	case CHANNEL_LENT:
	case CHANNEL_SIDE_FILE:
		*ret_fd = take_fd(&fd);
	}
	return type;
}

static int ask(struct worker *worker, enum channel_type request, const void *body, uint32_t replies,
	       int *ret_fd)
{
	int type = channel_send(worker->socket, request, body, -1);

	while (type >= 0 && !(replies & WIRE_BIT(type)))
		type = receive(worker, replies, ret_fd);
	return MIN(type, 0);
}

static int open_side_file(void *context, uint32_t file, const char *path)
{
	struct file_path request = { .file = file };
	int fd = -ENOENT;

	if (file == FILE_VDSO || !memccpy(request.path, path, '\0', sizeof(request.path)))
		return -ENOENT;
	return ask(context, CHANNEL_OPEN, &request,
		   WIRE_BIT(CHANNEL_SIDE_FILE) | WIRE_BIT(CHANNEL_NO_SIDE_FILE), &fd)
		       ?: fd;
}

static int borrow(void *context, enum channel_type what, const struct process_name *name)
{
	int fd = -ESRCH;

	return ask(context, what, name, WIRE_BIT(CHANNEL_LENT) | WIRE_BIT(CHANNEL_NOT_LENT), &fd) ?: fd;
}

static int send_recipe(void *context, const struct recipe_order *order)
{
	return channel_send(((struct worker *)context)->socket, CHANNEL_RECIPE, order, -1);
}

/* The code that a sample ran may have been mapped a moment before. One answer covers the whole batch. */
static int advance(struct worker *worker, uint64_t time_ns)
{
	int result = 0, no_fd;

	if (time_ns > worker->synced_ns)
		result = ask(worker, CHANNEL_SYNC, &time_ns, WIRE_BIT(CHANNEL_SYNCED), &no_fd);
	return result ?: spaces_advance(&worker->spaces, time_ns);
}

static int add_sample(struct worker *worker, const void *record, size_t size)
{
	struct snapshot snapshot;
	int result = snapshot_decode(record, size, &snapshot) ?: advance(worker, snapshot.header.time_ns);

	if (result < 0)
		return result;

	const struct space *space = spaces_find(&worker->spaces, snapshot.header.pid);
	struct account *account = accounts_of_space(&worker->accounts, space);

	return account ? ledger_add_sample(&account->ledger, &snapshot, space) : 0;
}

static int add_sequel(struct worker *worker, const struct sample_record *record)
{
	/* An exec may be the first that is heard of a fork. Other sequels follow a sample of the same
	 * process. */
	bool may_be_new = worker->accounts.settings.has_replicas && record->event == BEHAVIOUR_EXEC;
	int result = may_be_new ? advance(worker, record->time_ns) : 0;
	struct account *account =
		accounts_of_space(&worker->accounts, spaces_find(&worker->spaces, record->pid));

	return result == 0 && account ? ledger_add_sequel(&account->ledger, record) : result;
}

static int on_record(void *context, void *record, size_t size)
{
	struct worker *worker = context;
	const struct kernel_name_record *name = record;

	if (size == sizeof(*name) && name->kind == RECORD_KERNEL_NAME)
		return sites_add_kernel_name(&worker->sites, name->id, name->name, sizeof(name->name));
	if (size == sizeof(struct sample_record) && name->kind == RECORD_SEQUEL)
		return add_sequel(worker, record);
	return add_sample(worker, record, size);
}

static int take_batch(struct worker *worker)
{
	/* Any sample from before a change that we already know of is in this batch. */
	uint64_t settled_ns = worker->newest_change_ns;
	int result = ring_buffer__consume(worker->ring);

	return result < 0 ? result : spaces_advance(&worker->spaces, settled_ns);
}

/* A running process's runtime is ready before the window opens, since the survey's answer waits for it. */
static int attach_runtimes(struct worker *worker)
{
	uint64_t synced_ns = worker->synced_ns;
	int result = 0, no_fd;

	/* A module may need other libraries, of which the monitor has yet to tell. */
	if (guests_are_due(&worker->guests))
		result = ask(worker, CHANNEL_SYNC, &synced_ns, WIRE_BIT(CHANNEL_SYNCED), &no_fd) ?: take_batch(worker) ?: guests_attach(&worker->guests, false);
	if (result < 0 || !worker->owes_survey)
		return result;
	worker->owes_survey = false;
	return take_batch(worker) ?: guests_attach(&worker->guests, true) ?: channel_send(worker->socket, CHANNEL_READY, NULL, -1);
}

static int collect(struct worker *worker)
{
	int result = 0, no_fd;

	while (result >= 0 && !worker->must_send) {
		struct pollfd watched[] = { { worker->socket, POLLIN }, { worker->ring_fd, POLLIN } };

		/* The ring is readable from its first sample on, but the probes wake us only when it fills
		 * up. */
		poll(watched, ARRAY_SIZE(watched),
		     worker->owes_survey
			     ? 0
			     : accounts_wait_ms(
				       &worker->accounts,
				       guests_wait_ms(&worker->guests, worker->accounts.settings.batch_ms)));
		if (watched[0].revents)
			result = receive(worker, 0, &no_fd);
		if (result >= 0)
			result = take_batch(worker) ?: attach_runtimes(worker) ?: accounts_poll(&worker->accounts);
	}
	return result < 0 ? result : take_batch(worker);
}

static int confine(struct worker *worker, struct error *error)
{
	union channel_message message;
	int result = channel_receive(worker->socket, WIRE_BIT(CHANNEL_RING), &message, &worker->ring_fd);

	if (result < 0)
		return error_set(error, result, "ptop's worker got no samples to read: %s",
				 strerror(-result));
	worker->accounts.settings = message.ring;
	/* With nothing to sample, no runtime's memory need be opened. */
	if (!message.ring.axes)
		worker->spaces.observe = NULL;
	worker->ring = ring_buffer__new(worker->ring_fd, on_record, worker, NULL);
	if (!worker->ring)
		return error_set(error, -errno, "ptop's worker cannot map the sample ring: %m");
	result = sandbox_enter() ?: channel_send(worker->socket, CHANNEL_READY, NULL, -1);
	if (result < 0)
		return error_set(
			error, result,
			"ptop's worker cannot enter its sandbox (%s), so nothing can be captured: use a kernel built with CONFIG_SECCOMP_FILTER",
			strerror(-result));
	return 0;
}

/* Nothing is freed but to lower the peak, since the process is about to end. */
static int send_last_window(struct worker *worker, struct error *error)
{
	ring_buffer__free(worker->ring);
	vec_for_each(binary, &worker->binaries.files)
		rulebook_close(&(*binary)->rules);
	accounts_judge(&worker->accounts, worker->reports);
	return output_send(PROTOCOL_FD, &worker->accounts, &worker->names, &worker->totals,
			   &worker->guests.notes, error);
}

/* What is sampled meanwhile waits in the ring, for the next window. */
static int send_window(struct worker *worker, struct error *error)
{
	if (accounts_close_window(&worker->accounts) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	accounts_judge(&worker->accounts, worker->reports);
	if (output_send(PROTOCOL_FD, &worker->accounts, &worker->names, &worker->totals,
			&worker->guests.notes, error) < 0)
		return -EIO;
	if (accounts_turn(&worker->accounts) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	intern_free(&worker->guests.notes);
	malloc_trim(0);
	worker->must_send = false;
	return channel_send(worker->socket, CHANNEL_READY, NULL, -1) < 0
		       ? error_set(error, -EPIPE, "ptop's monitor has gone")
		       : 0;
}

int worker_main(int socket, struct error *error)
{
	struct worker worker = {
		.socket = socket,
		.spaces = { .observe = guests_observe, .context = &worker.guests },
		.guests = { &worker.spaces, &worker.binaries, borrow, send_recipe, &worker },
		.binaries = { .open_side_file = open_side_file, .context = &worker },
		.sites.binaries = &worker.binaries,
		.accounts = { &worker.sites, &worker.spaces },
	};
	int result = confine(&worker, error);

	while (result == 0) {
		result = collect(&worker);
		if (result < 0)
			return error_set(error, result, "ptop's worker cannot read its samples: %s",
					 strerror(-result));
		if (!worker.accounts.window_is_open)
			return send_last_window(&worker, error);
		result = send_window(&worker, error);
	}
	return result;
}
