#include "ptop/monitor/replicas.h"

#include "common/policy.h"
#include "ptop/monitor/identity.h"
#include "ptop/monitor/privilege.h"

/* A process may take on its name, user or cgroup with no event to say so. Searching all of them finds it. */
#define SEARCH_INTERVAL_PER_COST 5000
#define URGENT_INTERVAL_PER_COST 500
#define LOOK_INTERVAL_PER_COST 100
#define ANCESTORS_MAX 16
#define NOTES_MAX 8

/*
 * A process whose program has a listed name is looked at soon after its exec. Every process is looked at once
 * it has had time to take on its user and title, by when most are gone.
 */
#define EARLY_LOOK_NS (100 * NS_PER_MS)
#define LATE_LOOK_NS (3 * NS_PER_SEC)

int replicas_start(struct replicas *replicas, struct session *session, const struct watch_request *request)
{
	*replicas = (struct replicas){ session, request };
	if (policy_load(request->capture.allowlist_path, &replicas->list, session->error) < 0)
		return -EPERM;
	vec_for_each(entry, &replicas->list->entries)
		if (allowlist_entry_is_watched(entry) && vec_push(&replicas->watched.entries, *entry) < 0)
			return error_set(session->error, -ENOMEM, "out of memory");
	if (!replicas->watched.entries.count)
		return error_set(session->error, -EACCES, "no entry of %s opts in to continuous mode",
				 request->capture.allowlist_path);
	return 0;
}

void replicas_free(struct replicas *replicas)
{
	vec_free(&replicas->watched.entries);
	allowlist_free(replicas->list);
	vec_free(&replicas->all);
	vec_free(&replicas->suspects);
}

/* A process belongs to the first entry that it matches, so no two watches both take it. */
static bool is_asked_for(const struct watch_request *request, const struct allowlist_entry *entry)
{
	return entry->hz == request->capture.hz && entry->axes == request->capture.axes &&
	       watch_request_has(request, entry->workload);
}

bool replicas_are_revoked(const struct replicas *replicas)
{
	auto_release(allowlist_freep) struct allowlist *now = NULL;
	int result = policy_load(replicas->request->capture.allowlist_path, &now, &(struct error){});

	/* A slip in editing revokes nothing, but taking out the last entry is no slip. */
	if (result < 0)
		return result != -EINVAL;
	vec_for_each(entry, &replicas->watched.entries)
		if (is_asked_for(replicas->request, entry) && !allowlist_has(now, entry))
			return true;
	return false;
}

static int note(struct replicas *replicas, const struct error *text)
{
	return replicas->notes++ < NOTES_MAX ? session_tell_witness(replicas->session, FRAME_NOTE, text) : 0;
}

int replicas_check_pins(struct replicas *replicas)
{
	struct error problem;

	vec_for_each(entry, &replicas->watched.entries)
		if (entry->namespace && is_asked_for(replicas->request, entry))
			return match_check_pod_logs(&problem) < 0 ? note(replicas, &problem) : 0;
	return 0;
}

/* One that a replica started for the same entry and program is part of it. */
static const struct replica *find_forebear(const struct replicas *replicas, const struct target *target,
					   const struct allowlist_entry *entry)
{
	const struct stat *program = &target->first.executable_stat;
	struct process_summary process = target->first.summary;

	for (int step = 0; step < ANCESTORS_MAX && process.parent; step++) {
		const struct followed *member = follower_find(&replicas->session->follower, process.parent);

		vec_for_each(replica, &replicas->all)
			if (member && replica->told.number == member->replica && replica->entry == entry &&
			    replica->device == program->st_dev && replica->inode == program->st_ino)
				return replica;
		if (process_summarize_pid(process.parent, &process) < 0)
			break;
	}
	return NULL;
}

/* Returns 1 when it is followed, and 0 when it has gone. */
static int enlist(struct replicas *replicas, const struct target *target, uint32_t number)
{
	int result = follower_enlist(&replicas->session->follower, target, number);

	return result == -ESRCH ? 0 : result ?: 1;
}

static int add_replica(struct replicas *replicas, const struct target *target,
		       const struct allowlist_entry *entry)
{
	static const struct error too_many = {
		"more than 1024 replicas run at once, and the rest are left out"
	};
	struct follower *follower = &replicas->session->follower;
	struct replica replica = { { follower->families.count },
				   entry,
				   target->first.executable_stat.st_dev,
				   target->first.executable_stat.st_ino };
	struct replica_report *report = &replica.told.report;
	struct error problem = {};

	if (replicas->all.count == WATCH_REPLICAS_MAX)
		return note(replicas, &too_many);
	/* These are read first, since enlisting checks that it still runs the program that matched. */
	identity_describe(target, entry, report);
	if (entry->version_env)
		identity_version_from_environment(&target->first, entry->version_env, report, &problem);

	int result = enlist(replicas, target, replica.told.number);
	const struct followed *member = follower_find(follower, report->target.pid);

	if (result <= 0 || !member || member->replica != replica.told.number)
		return result;
	replica.found_ns = clock_ns(CLOCK_MONOTONIC);
	replica.view = member->view;
	replica.awaits_version =
		entry->version_file &&
		identity_version_from_file(&follower->files.views.items[replica.view], entry->version_file,
					   report, &(struct error){}) < 0;
	if (vec_push(&replicas->all, replica) < 0)
		return error_set(replicas->session->error, -ENOMEM, "out of memory");
	return problem.text[0] && note(replicas, &problem) < 0 ? -EIO : 1;
}

/* Returns whether it was enlisted. */
static int consider(struct replicas *replicas, const struct process_summary *process)
{
	auto_release(target_free) struct target target = TARGET_UNRESOLVED;
	const struct allowlist_entry *entry = follower_find(&replicas->session->follower, process->pid)
						      ? NULL
						      : target_consider(&target, process, &replicas->watched);

	if (!entry || !is_asked_for(replicas->request, entry))
		return 0;

	const struct replica *forebear = find_forebear(replicas, &target, entry);

	return forebear ? enlist(replicas, &target, forebear->told.number)
			: add_replica(replicas, &target, entry);
}

static int compare_ages(const void *first, const void *second)
{
	const struct process_summary *a = first, *b = second;

	return compare_numbers(a->start_ticks, b->start_ticks) ?: compare_numbers(a->pid, b->pid);
}

/* Parents come first, so that their children join them. */
static int consider_all(struct replicas *replicas, struct process_table *table)
{
	with_capabilities(CAPS_TO_INSPECT);
	struct session *session = replicas->session;
	int enlisted = 0;

	vec_sort(&table->all, compare_ages);
	vec_for_each(process, &table->all) {
		int result = consider(replicas, process);

		if (result < 0)
			return result;
		enlisted += result;
	}
	if (enlisted && follower_settle(&session->follower) < 0)
		return -EIO;
	if (enlisted && session->probes->shared->window_open)
		governor_claim_sockets(&session->governor);
	return enlisted;
}

static bool has_listed_name(const struct replicas *replicas, const struct stranger *process)
{
	vec_for_each(entry, &replicas->watched.entries)
		if (strncmp(entry->workload, process->comm, COMM_SIZE - 1) == 0)
			return true;
	return false;
}

/* Returns whether it still runs. */
static bool list_suspect(struct replicas *replicas, const struct suspect *suspect,
			 struct process_table *table)
{
	struct process_summary process;

	if (process_summarize_pid(suspect->pid, &process) == 0 && !process.is_zombie)
		return vec_push(&table->all, process) == 0;
	/* A daemon forks and exits at once, and its child comes with no event. */
	if (suspect->is_early)
		replicas->search_due_ns = MIN(replicas->search_due_ns, replicas->search_allowed_ns);
	return false;
}

static void list_due_suspects(struct replicas *replicas, uint64_t now_ns, struct process_table *table)
{
	with_capabilities(CAPS_TO_INSPECT);
	size_t kept = 0;

	vec_for_each(suspect, &replicas->suspects) {
		if (suspect->due_ns > now_ns)
			replicas->suspects.items[kept++] = *suspect;
		else if (list_suspect(replicas, suspect, table) && suspect->is_early)
			replicas->suspects.items[kept++] =
				(struct suspect){ suspect->pid, false, now_ns + LATE_LOOK_NS };
	}
	replicas->suspects.count = kept;
}

static uint64_t look_due_ns(const struct replicas *replicas, bool only_early)
{
	uint64_t due_ns = UINT64_MAX;

	vec_for_each(suspect, &replicas->suspects)
		if (suspect->is_early || !only_early)
			due_ns = MIN(due_ns, suspect->due_ns);
	return MAX(due_ns, replicas->look_allowed_ns);
}

uint64_t replicas_due_ns(const struct replicas *replicas)
{
	return look_due_ns(replicas, true);
}

static void take_suspects(struct replicas *replicas, uint64_t now_ns)
{
	struct follower *follower = &replicas->session->follower;

	vec_for_each(stranger, &follower->strangers) {
		bool is_early = has_listed_name(replicas, stranger);

		/* One that is left out for want of memory is found by a search. */
		(void)vec_push(&replicas->suspects,
			       (struct suspect){ stranger->pid, is_early,
						 now_ns + (is_early ? EARLY_LOOK_NS : LATE_LOOK_NS) });
	}
	follower->strangers.count = 0;
	follower->wants_strangers = true;
}

int replicas_update(struct replicas *replicas)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC),
		 window_ns = replicas->request->capture.duration_ms * NS_PER_MS;
	bool is_search = now_ns >= replicas->search_due_ns;

	take_suspects(replicas, now_ns);
	if (!is_search && now_ns < look_due_ns(replicas, false))
		return 0;

	auto_release(process_table_free) struct process_table table = {};
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	if (!is_search)
		list_due_suspects(replicas, now_ns, &table);
	else if (process_list(&table) < 0)
		return error_set(replicas->session->error, -EIO, "cannot list processes");

	int enlisted = consider_all(replicas, &table);
	uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	if (is_search) {
		/* The cost of enlisting says nothing of what the next search will cost. */
		cost_ns = enlisted ? 0 : cost_ns;
		replicas->search_due_ns = now_ns + MAX(window_ns, cost_ns * SEARCH_INTERVAL_PER_COST);
		replicas->search_allowed_ns = now_ns + MAX(window_ns / 4, cost_ns * URGENT_INTERVAL_PER_COST);
	} else {
		replicas->look_allowed_ns = now_ns + cost_ns * LOOK_INTERVAL_PER_COST;
	}
	return MIN(enlisted, 0);
}

static int report_one(struct replicas *replicas, struct replica *replica, const struct window_report *window,
		      uint64_t end_ns)
{
	struct follower *follower = &replicas->session->follower;
	const struct family *family = &follower->families.items[replica->told.number];
	struct replica_report *report = &replica->told.report;
	const struct followed *first = follower_find(follower, report->target.pid);
	uint64_t start_ns = end_ns - window->duration_ns, from_ns = MAX(start_ns, replica->found_ns);
	uint64_t to_ns = family->members ? end_ns : MIN(family->shrunk_ns, end_ns);
	struct error problem;

	if (replica->awaits_version &&
	    identity_version_from_file(&follower->files.views.items[replica->view],
				       replica->entry->version_file, report, &problem) < 0 &&
	    note(replicas, &problem) < 0)
		return -EIO;
	replica->awaits_version = false;
	report->target.process_count = family->members;
	report->live_pid = first && first->replica == replica->told.number
				   ? report->target.pid
				   : (uint32_t)follower_eldest(follower, replica->told.number);
	report->start_unix_ns = window->start_unix_ns + (from_ns - start_ns);
	report->duration_ns = MAX(to_ns, from_ns + 1) - from_ns;
	return session_tell_worker(replicas->session, CHANNEL_REPLICA, &replica->told);
}

int replicas_report(struct replicas *replicas, const struct window_report *window, uint64_t end_ns)
{
	size_t kept = 0;

	vec_for_each(replica, &replicas->all) {
		if (report_one(replicas, replica, window, end_ns) < 0)
			return -EIO;
		if (replica->told.report.live_pid)
			replicas->all.items[kept++] = *replica;
	}
	replicas->any_has_left |= kept < replicas->all.count;
	replicas->all.count = kept;
	replicas->notes = 0;
	return 0;
}
