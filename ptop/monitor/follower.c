#include "ptop/monitor/follower.h"

#include "ptop/monitor/code_files.h"
#include "ptop/monitor/recipes.h"

/* Forks that are made while one pass over /proc is under way are found by the next. */
#define ENLIST_PASSES_MAX 8

struct scan {
	struct follower *follower;
	struct mapping_owner owner;
	struct space_change change;
	char program[PATH_MAX];
};

int follower_start(struct follower *follower, struct probes *probes, struct child *worker,
		   struct error *error)
{
	*follower = (struct follower){
		.probes = probes, .files.worker = worker, .last_departure = MEMBER_EXITED, .error = error
	};
	return events_open(probes, &follower->events, error);
}

void follower_free(struct follower *follower)
{
	events_free(follower->events);
	files_free(&follower->files);
	intern_free(&follower->pids);
	vec_free(&follower->processes);
	vec_free(&follower->families);
	vec_free(&follower->strangers);
	vec_for_each(event, &follower->held)
		free((char *)event->mapping.path);
	vec_free(&follower->held);
}

static int out_of_memory(struct follower *follower)
{
	return error_set(follower->error, -ENOMEM, "out of memory");
}

struct followed *follower_find(const struct follower *follower, pid_t pid)
{
	int id = intern_find(&follower->pids, &pid, sizeof(pid));

	return id >= 0 && follower->processes.items[id].is_member ? &follower->processes.items[id] : NULL;
}

static pid_t pid_at(const struct follower *follower, size_t id)
{
	return *(const pid_t *)intern_key(&follower->pids, id);
}

pid_t follower_eldest(const struct follower *follower, uint32_t replica)
{
	for (size_t id = 0; id < follower->processes.count; id++)
		if (follower->processes.items[id].is_member &&
		    follower->processes.items[id].replica == replica)
			return pid_at(follower, id);
	return 0;
}

static void leave(struct follower *follower, struct followed *member)
{
	struct family *family = &follower->families.items[member->replica];

	member->is_member = false;
	*family = (struct family){ family->members - 1, clock_ns(CLOCK_MONOTONIC) };
}

static int add_member(struct follower *follower, pid_t pid, uint32_t view, uint32_t replica)
{
	struct followed *earlier = follower_find(follower, pid);

	if (earlier)
		leave(follower, earlier);

	int id = vec_reserve(&follower->processes, 1) ?: intern_add(&follower->pids, &pid, sizeof(pid));

	if (id < 0)
		return out_of_memory(follower);
	follower->processes.count = intern_count(&follower->pids);
	follower->processes.items[id] =
		(struct followed){ .is_member = true, .view = view, .replica = replica };
	follower->families.items[replica].members++;
	return 0;
}

/* The process is a member, or has just been one. */
static int tell(struct follower *follower, const struct space_change *change)
{
	struct followed *member =
		&follower->processes.items[intern_find(&follower->pids, &change->pid, sizeof(change->pid))];
	struct space_change told = *change;

	if (member->is_member && (change->kind == SPACE_CLEARED || change->kind == SPACE_FORKED)) {
		const struct followed *parent =
			change->kind == SPACE_FORKED ? follower_find(follower, change->parent) : NULL;

		member->born_ns = change->time_ns;
		member->was_lent = parent && parent->was_lent;
	}
	told.replica = member->replica;
	return child_send(follower->files.worker, CHANNEL_CHANGE, &told, -1, follower->error);
}

static int tell_cleared(struct follower *follower, pid_t pid, uint64_t time_ns)
{
	return tell(follower, &(struct space_change){ time_ns, SPACE_CLEARED, pid });
}

/* The launcher's library comes before libc, so the heap lane hears of this before it hears of malloc. */
static bool belongs_to_jvm(const char *path)
{
	return starts_with(basename(path), "libjli.so") || starts_with(basename(path), "libjvm.so");
}

static int tell_mapping(struct follower *follower, const struct mapping_owner *owner,
			const struct process_mapping *mapping, struct space_change change)
{
	struct followed *member = follower_find(follower, change.pid);

	if (member && code_file_is_jitdump(mapping->path))
		member->maps_jitdump = true;
	if (belongs_to_jvm(mapping->path))
		probes_mark_jvm(follower->probes, change.pid);
	change.start = mapping->start;
	change.end = mapping->end;
	change.file_offset = mapping->file_offset;
	return files_identify(&follower->files, owner, mapping, &change.file, follower->error)
		       ?: tell(follower, &change);
}

/* Asking the probes after opening the folder shows that the PID has not passed to a stranger. */
static int open_member(struct follower *follower, pid_t pid)
{
	auto_close int process_fd = process_open(pid);

	if (process_fd < 0 || !probes_is_member(follower->probes, pid))
		return -ESRCH;
	return process_open_live_thread(process_fd);
}

static int tell_scanned_mapping(void *context, const struct process_mapping *listed)
{
	struct scan *scan = context;
	struct process_mapping mapping = *listed;

	mapping.path = view_inner_path(&scan->follower->files.views.items[scan->owner.view], listed->path);
	scan->change.kind = starts_with(listed->path, scan->program) ? SPACE_MAPPED_PROGRAM : SPACE_MAPPED;
	return tell_mapping(scan->follower, &scan->owner, &mapping, scan->change);
}

/* Tells the whole of a member's address space, unless it has gone. */
static int scan_member(struct follower *follower, pid_t pid, uint64_t time_ns)
{
	auto_close int thread_fd = open_member(follower, pid);
	int view = thread_fd < 0 ? thread_fd : files_add_view(&follower->files, thread_fd);
	struct scan scan = { follower, { thread_fd, view }, { .time_ns = time_ns, .pid = pid } };
	struct member member;
	struct stat program;

	if (view < 0 || process_executable(thread_fd, scan.program, &program) < 0 ||
	    !probes_find_member(follower->probes, pid, &member))
		return 0;
	return add_member(follower, pid, view, member.lineage.replica) ?: tell_cleared(follower, pid, time_ns) ?:
			process_each_code_mapping(thread_fd, tell_scanned_mapping, &scan);
}

static int catch_up_now(struct follower *follower)
{
	uint64_t known_until_ns = 0;

	return follower_catch_up(follower, &known_until_ns);
}

/* Returns whether it is a new member. It is not counted yet, so a mistake can still be undone. */
static int enlist(struct follower *follower, const struct process_summary *process,
		  const struct lineage *lineage)
{
	int result = probes_add_member(follower->probes, process->pid, lineage);
	bool is_ours = result == 0;

	if (result < 0 && result != -EEXIST)
		return error_set(follower->error, result, "cannot follow more than %d processes: %s",
				 MEMBERS_MAX, strerror(-result));
	/* Its events from before now must not be taken for news. */
	if ((result = catch_up_now(follower)) < 0)
		return result;
	if (follower_find(follower, process->pid))
		return 0;

	/* It may have exited, or run exec, before the probes knew of it. */
	auto_close int process_fd = process_reopen(process);

	result = process_fd < 0 ? 0 : scan_member(follower, process->pid, 0);
	if (result < 0 || follower_find(follower, process->pid))
		return result ?: 1;
	if (is_ours)
		probes_remove_member(follower->probes, process->pid);
	return 0;
}

static bool stat_program(int process_fd, struct stat *ret)
{
	auto_close int thread_fd = process_open_live_thread(process_fd);
	char path[PATH_MAX];

	return thread_fd >= 0 && process_executable(thread_fd, path, ret) == 0;
}

/* A member also has children that it forked as another program, and any orphans that it has adopted. */
static bool runs_parents_program(struct follower *follower, const struct process_summary *process)
{
	auto_close int own_fd = process_reopen(process), parent_fd = open_member(follower, process->parent);
	struct stat own, parents;

	return stat_program(own_fd, &own) && stat_program(parent_fd, &parents) &&
	       own.st_dev == parents.st_dev && own.st_ino == parents.st_ino;
}

static int enlist_forks(struct follower *follower)
{
	auto_release(process_table_free) struct process_table table = {};
	struct member parent;
	int count = 0;

	if (process_list(&table) < 0)
		return out_of_memory(follower);
	vec_for_each(process, &table.all) {
		int added = process->is_plain_fork && !follower_find(follower, process->pid) &&
					    probes_find_member(follower->probes, process->parent, &parent) &&
					    runs_parents_program(follower, process)
				    ? enlist(follower, process, &parent.lineage)
				    : 0;

		if (added < 0)
			return added;
		count += added;
	}
	return count;
}

/* Undoes an enlisting, and the forks that came of it: they are the replica's members that are not counted. */
static int dismiss(struct follower *follower, uint32_t replica)
{
	struct member entry;

	for (bool has_changed = true; has_changed;) {
		has_changed = false;
		probes_for_each_member(pid, follower->probes)
			if (probes_find_member(follower->probes, pid, &entry) && !entry.counted &&
			    entry.lineage.replica == replica) {
				probes_remove_member(follower->probes, pid);
				has_changed = true;
			}
	}

	int result = catch_up_now(follower);

	for (size_t id = 0; result == 0 && id < follower->processes.count; id++) {
		struct followed *member = &follower->processes.items[id];

		if (!member->is_member || member->replica != replica ||
		    probes_is_member(follower->probes, pid_at(follower, id)))
			continue;
		leave(follower, member);
		result = tell_cleared(follower, pid_at(follower, id), 0);
	}
	return result;
}

int follower_enlist(struct follower *follower, const struct target *target, uint32_t replica)
{
	const struct stat *program = &target->first.executable_stat;
	struct lineage lineage = { replica, target->exec_policy, program->st_ino, program->st_size };

	if (replica == follower->families.count && vec_push(&follower->families, (struct family){}) < 0)
		return out_of_memory(follower);
	if (target->labels.count &&
	    child_send(follower->files.worker, CHANNEL_LABELS,
		       &(struct replica_labels){ replica, target->labels }, -1, follower->error) < 0)
		return -EIO;
	vec_for_each(process, &target->processes)
		if (enlist(follower, process, &lineage) < 0)
			return -EIO;

	int result = target_recheck(target, follower->error);

	if (result < 0)
		return dismiss(follower, replica) < 0 ? -EIO : result;
	/* At once, or undoing the enlisting of a short-lived child would take its parent out too. */
	vec_for_each(process, &target->processes)
		if (target->kind != TARGET_COMMAND)
			probes_count_member(follower->probes, process->pid);
	return 0;
}

int follower_settle(struct follower *follower)
{
	int added = 1;

	for (int pass = 0; added > 0 && pass < ENLIST_PASSES_MAX; pass++)
		added = enlist_forks(follower);
	/* A fork of one that is not counted yet is not counted either. */
	for (bool has_changed = added >= 0; has_changed;) {
		has_changed = false;
		probes_for_each_member(pid, follower->probes)
			has_changed |= probes_count_member(follower->probes, pid);
	}
	return MIN(added, 0);
}

static int handle_mapping(struct follower *follower, struct followed *member, const struct event *event)
{
	auto_close int thread_fd = event->mapping.inode ? open_member(follower, event->pid) : -1;
	int view = thread_fd < 0 ? thread_fd : files_add_view(&follower->files, thread_fd);
	bool is_program = member->needs_program && event->mapping.inode;

	/* It may have changed its root or its user since it was last seen. */
	if (view >= 0)
		member->view = view;
	member->needs_program &= !is_program;
	return tell_mapping(
		follower, &(struct mapping_owner){ MAX(thread_fd, -1), member->view }, &event->mapping,
		(struct space_change){ event->time_ns, is_program ? SPACE_MAPPED_PROGRAM : SPACE_MAPPED,
				       event->pid });
}

static int hold(struct follower *follower, const struct event *event)
{
	struct event copy = *event;

	if (vec_reserve(&follower->held, 1) < 0 || !(copy.mapping.path = strdup(event->mapping.path)))
		return out_of_memory(follower);
	return vec_push(&follower->held, copy);
}

/* The worker gets the files of a new program only if the process stays a member. */
static int settle_exec(struct follower *follower, struct followed *member, pid_t pid)
{
	size_t kept = 0;
	int result = 0;

	member->in_exec = false;
	vec_for_each(event, &follower->held) {
		if (event->pid != pid) {
			follower->held.items[kept++] = *event;
			continue;
		}
		if (member->is_member && result == 0)
			result = handle_mapping(follower, member, event);
		free((char *)event->mapping.path);
	}
	follower->held.count = kept;
	return result;
}

/* One that is left out for want of memory is found by a later search. */
static void note_stranger(struct follower *follower, const struct event *event)
{
	struct stranger stranger = { event->pid };

	memcpy(stranger.comm, event->comm, sizeof(stranger.comm));
	if (follower->wants_strangers && stranger.pid > 0)
		(void)vec_push(&follower->strangers, stranger);
}

static int handle_member_record(struct follower *follower, const struct member_record *record)
{
	struct followed *member =
		follower_find(follower, record->event == MEMBER_FORKED ? record->parent : record->pid);

	if (!member)
		return 0;
	follower->forks += record->event == MEMBER_FORKED;
	if (record->event == MEMBER_FORKED)
		return add_member(follower, record->pid, member->view, member->replica)
			       ?: tell(follower, &(struct space_change){ record->time_ns, SPACE_FORKED,
									 record->pid, record->parent });
	if (record->event == MEMBER_STAYED_AT_EXEC)
		return settle_exec(follower, member, record->pid);
	leave(follower, member);
	follower->last_departure = record->event;
	follower->some_left_at_exec |= record->event == MEMBER_LEFT_AT_EXEC;
	return settle_exec(follower, member, record->pid)
		       ?: tell_cleared(follower, record->pid, record->time_ns);
}

static int handle_event(void *context, const struct event *event)
{
	struct follower *follower = context;
	struct followed *member = follower_find(follower, event->pid);

	if (event->kind == EVENT_MEMBER)
		return handle_member_record(follower, &event->member);
	if (event->kind == EVENT_EXEC_BEGAN)
		note_stranger(follower, event);
	if (!member)
		return 0;
	if (event->kind == EVENT_MAPPED)
		return member->in_exec ? hold(follower, event) : handle_mapping(follower, member, event);
	member->in_exec = member->needs_program = true;
	member->exec_ns = event->time_ns;
	return tell_cleared(follower, event->pid, event->time_ns);
}

/* After a gap in the events, only the probes' map and /proc can be believed. */
static int start_afresh(struct follower *follower, uint64_t time_ns)
{
	int result = 0;

	for (size_t id = 0; result == 0 && id < follower->processes.count; id++) {
		struct member_record gone = { time_ns, MEMBER_EXITED, pid_at(follower, id) };

		result = handle_member_record(follower, &gone);
	}
	probes_for_each_member(pid, follower->probes)
		if (result == 0 && !follower_find(follower, pid))
			result = scan_member(follower, pid, time_ns);
	return result;
}

int follower_catch_up(struct follower *follower, uint64_t *time_ns)
{
	*time_ns = MAX(*time_ns, follower->probes->shared->latest_sample_ns);

	int result = events_drain(follower->events, time_ns, handle_event, follower);

	return result == 0 && events_were_lost(follower->events) ? start_afresh(follower, *time_ns) : result;
}

/*
 * The process may have run exec just before its memory was opened, and the probes rule on that only later.
 * But the kernel reports an exec before it lets the new memory be opened, so catching up afterwards shows it.
 */
static struct followed *find_lender(struct follower *follower, pid_t pid, const uint64_t *born_ns)
{
	struct followed *followed = follower_find(follower, pid);
	struct member member;

	if (!followed || followed->in_exec || (born_ns && *born_ns != followed->born_ns))
		return NULL;
	/* Until its first exec, a command is a copy of witness. */
	return probes_find_member(follower->probes, pid, &member) && member.counted ? followed : NULL;
}

static int lend(struct follower *follower, pid_t pid, const uint64_t *born_ns, enum channel_type yes,
		enum channel_type no)
{
	auto_close int thread_fd = open_member(follower, pid);
	auto_close int memory_fd = thread_fd < 0 ? thread_fd : process_open_memory(thread_fd);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result = follower_catch_up(follower, &now_ns);
	struct followed *followed = find_lender(follower, pid, born_ns);
	struct memory_answer answer = { pid, -MIN(memory_fd, 0) };

	if (!followed)
		answer.error = ESRCH;
	else
		followed->was_lent |= !answer.error;
	return result
		       ?: child_send(follower->files.worker, answer.error ? no : yes, &answer,
				     answer.error ? -1 : memory_fd, follower->error);
}

int follower_lend_memory(struct follower *follower, pid_t pid)
{
	return lend(follower, pid, NULL, CHANNEL_MEMORY, CHANNEL_NO_MEMORY);
}

int follower_answer_borrow(struct follower *follower, const struct process_name *name)
{
	return lend(follower, name->pid, &name->born_ns, CHANNEL_LENT, CHANNEL_NOT_LENT);
}

int follower_lend_code_file(struct follower *follower, const struct process_name *name)
{
	int result = catch_up_now(follower);
	const struct followed *followed = follower_find(follower, name->pid);
	auto_close int thread_fd = followed ? open_member(follower, name->pid) : -ESRCH;
	auto_close int fd =
		thread_fd < 0 ? -ESRCH : code_file_open(thread_fd, followed->maps_jitdump, followed->exec_ns);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	result = result ?: follower_catch_up(follower, &now_ns);

	struct memory_answer answer = { name->pid, find_lender(follower, name->pid, &name->born_ns)
							   ? -MIN(fd, 0)
							   : ESRCH };

	return result
		       ?: child_send(follower->files.worker, answer.error ? CHANNEL_NOT_LENT : CHANNEL_LENT,
				     &answer, answer.error ? -1 : fd, follower->error);
}

int follower_set_recipe(struct follower *follower, const struct recipe_order *order)
{
	if (!recipe_is_sound(&order->recipe))
		return error_set(follower->error, -EPROTO, "ptop's worker sent a recipe that is not sound");

	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result = follower_catch_up(follower, &now_ns);
	const struct followed *followed = follower_find(follower, order->process.pid);

	if (result == 0 && followed && followed->was_lent && followed->born_ns == order->process.born_ns)
		probes_set_recipe(follower->probes, order->process.pid, order->slot, &order->recipe);
	return result;
}
