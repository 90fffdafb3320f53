#include "witness/continuous/supervisor.h"

#include "common/policy.h"
#include "witness/continuous/plan.h"
#include "witness/log.h"

/* A ptop that has lived this long has not failed "in a row". */
#define HEALTHY_WINDOWS 20
#define FAILURES_TO_SPLIT 2
#define RETRY_MAX_SEC 60
#define REUNION_NS (3600 * NS_PER_SEC)

static struct metrics *metrics_of(const struct supervisor *supervisor)
{
	return &supervisor->clerk->outlet->metrics;
}

static void staff(struct supervisor *supervisor, struct post *post, const char *reason)
{
	post->watch = malloc(sizeof(*post->watch));
	post->retry_ns = clock_ns(CLOCK_MONOTONIC) + RETRY_MAX_SEC * NS_PER_SEC;
	if (!post->watch)
		return;
	*post->watch = (struct watch){ supervisor->host->ptop_path, supervisor->clerk, &supervisor->thread,
				       post->request };
	metrics_add(metrics_of(supervisor), METRIC_PTOP_STARTS, 1, reason);
	watch_start(post->watch);
}

static void finish(struct supervisor *supervisor, struct watch *watch, const char *sequel)
{
	thread_stop(&watch->thread);
	if (*watch->failure.text) {
		log_line("continuous profiling of %s failed: %s; %s", plan_describe(&watch->request).text,
			 watch->failure.text, sequel);
		metrics_add(metrics_of(supervisor), METRIC_PTOP_FAILURES, 1);
	}
	free(watch);
}

/* It goes on until its successors have begun. */
static void retire(struct supervisor *supervisor, struct watch *watch)
{
	if (watch && vec_push(&supervisor->retiring, watch) < 0)
		finish(supervisor, watch, "its last window is lost");
}

static void dismiss_retiring(struct supervisor *supervisor)
{
	vec_for_each(watch, &supervisor->retiring)
		thread_ask_to_stop(&(*watch)->thread);
	vec_for_each(watch, &supervisor->retiring)
		finish(supervisor, *watch, "its last window is lost");
	vec_free(&supervisor->retiring);
}

static void retire_all(struct supervisor *supervisor)
{
	vec_for_each(post, &supervisor->posts)
		retire(supervisor, post->watch);
	vec_free(&supervisor->posts);
}

static void replan(struct supervisor *supervisor, const char *reason)
{
	auto_vec struct plan plan = {};
	int result = plan_make(&plan, supervisor->orders.list, supervisor->host->allowlist_path,
			       &supervisor->orders.pacing, supervisor->is_sampling);

	retire_all(supervisor);
	supervisor->reunion_ns = 0;
	vec_for_each(request, &plan.requests)
		result = result ?: vec_push(&supervisor->posts, (struct post){ *request });
	if (result < 0)
		log_line("out of memory, so some workloads are not profiled");
	vec_for_each(post, &supervisor->posts)
		staff(supervisor, post, reason);
}

/* Halving finds the workload that ptop cannot stand, whatever the cause, and leaves the others in peace. */
static bool set_apart(struct supervisor *supervisor, size_t index)
{
	if (vec_reserve(&supervisor->posts, 1) < 0)
		return false;

	struct post *post = &supervisor->posts.items[index],
		    *other = &supervisor->posts.items[supervisor->posts.count];

	*other = (struct post){ .failures = FAILURES_TO_SPLIT - 1 };
	if (!plan_split(&post->request, &other->request))
		return false;
	supervisor->posts.count++;
	post->failures = other->failures;
	return true;
}

static void on_failure(struct supervisor *supervisor, size_t index)
{
	struct post *post = &supervisor->posts.items[index];
	struct watch *watch = take_pointer(post->watch);
	uint32_t failures = post->failures = watch->windows >= HEALTHY_WINDOWS ? 1 : post->failures + 1;
	bool is_split =
		failures >= FAILURES_TO_SPLIT && watch->has_met_targets && set_apart(supervisor, index);
	uint32_t pause_sec = is_split || failures == 1 ? 0 : MIN(1U << MIN(failures - 2, 8), RETRY_MAX_SEC);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct error sequel = { "starting it again" };

	if (is_split)
		error_format(&sequel, "starting it again as two, in case one workload is the cause");
	else if (pause_sec)
		error_format(&sequel, "starting it again in %u s", pause_sec);
	finish(supervisor, watch, sequel.text);
	supervisor->posts.items[index].retry_ns = now_ns + pause_sec * NS_PER_SEC;
	if (is_split || supervisor->reunion_ns)
		supervisor->reunion_ns = now_ns + REUNION_NS;
}

/* Returns when they next need attention, if nothing happens before. */
static uint64_t tend_posts(struct supervisor *supervisor)
{
	uint64_t due_ns = UINT64_MAX;
	bool any_is_starting = false;

	for (size_t i = 0; i < supervisor->posts.count; i++) {
		if (supervisor->posts.items[i].watch &&
		    supervisor->posts.items[i].watch->state == WATCH_ENDED)
			on_failure(supervisor, i);

		struct post *post = &supervisor->posts.items[i];

		if (post->watch && post->watch->state == WATCH_WORN) {
			retire(supervisor, post->watch);
			post->failures = 0;
			staff(supervisor, post, "renewal");
		}
		if (!post->watch && post->retry_ns <= clock_ns(CLOCK_MONOTONIC))
			staff(supervisor, post, "failure");
		due_ns = post->watch ? due_ns : MIN(due_ns, post->retry_ns);
		any_is_starting |= post->watch && post->watch->state == WATCH_STARTING;
	}
	if (!any_is_starting)
		dismiss_retiring(supervisor);
	return due_ns;
}

static bool take_orders(struct supervisor *supervisor)
{
	with_lock(&supervisor->mutex);

	if (!supervisor->next.list)
		return false;
	allowlist_free(supervisor->orders.list);
	supervisor->orders = supervisor->next;
	supervisor->next.list = NULL;
	return true;
}

static bool is_hiring(const struct supervisor *supervisor, uint64_t now_ns)
{
	vec_for_each(post, &supervisor->posts)
		if (post->watch ? post->watch->state >= WATCH_WORN : post->retry_ns <= now_ns)
			return true;
	return false;
}

/* A new ptop reads the list as it is on disk, so what it is asked for has to fit that. */
static bool take_changed_list(struct supervisor *supervisor)
{
	auto_release(allowlist_freep) struct allowlist *list = NULL;
	const struct allowlist *known = supervisor->orders.list;

	if (policy_load(supervisor->host->allowlist_path, &list, &(struct error){}) < 0)
		return false;

	bool is_same = list->entries.count == known->entries.count;

	vec_for_each(entry, &known->entries)
		is_same = is_same && allowlist_has(list, entry);
	if (is_same)
		return false;
	log_line("the target list has changed, and continuous mode follows it");
	allowlist_free(supervisor->orders.list);
	supervisor->orders.list = take_pointer(list);
	return true;
}

static uint64_t tend(struct supervisor *supervisor)
{
	bool has_new_orders = take_orders(supervisor), was_sampling = supervisor->is_sampling;

	if (!supervisor->orders.list)
		return UINT64_MAX;

	struct lot lot = lottery_draw(&supervisor->orders.pacing.lottery, clock_ns(CLOCK_REALTIME));
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	supervisor->is_sampling = lot.is_chosen && supervisor->orders.has_outlet;
	if (has_new_orders || ((is_hiring(supervisor, now_ns) || supervisor->is_sampling != was_sampling) &&
			       take_changed_list(supervisor)))
		replan(supervisor, "settings");
	else if (supervisor->is_sampling != was_sampling)
		replan(supervisor, "interval");
	else if (supervisor->reunion_ns && supervisor->reunion_ns <= now_ns)
		replan(supervisor, "renewal");

	uint64_t due_ns = tend_posts(supervisor);

	return MIN(MIN(due_ns, now_ns + lot.lasts_ns), supervisor->reunion_ns ?: UINT64_MAX);
}

static void *run(void *pointer)
{
	struct supervisor *supervisor = pointer;

	while (thread_sleep_until(&supervisor->thread, tend(supervisor)))
		continue;
	retire_all(supervisor);
	dismiss_retiring(supervisor);
	return NULL;
}

int supervisor_start(struct supervisor *supervisor, struct error *error)
{
	return thread_start(&supervisor->thread, run, supervisor, error);
}

void supervisor_give_orders(struct supervisor *supervisor, struct orders orders)
{
	with_lock(&supervisor->mutex);

	allowlist_free(supervisor->next.list);
	supervisor->next = orders;
	thread_wake(&supervisor->thread);
}

void supervisor_stop(struct supervisor *supervisor)
{
	thread_stop(&supervisor->thread);
	allowlist_free(supervisor->next.list);
	allowlist_free(supervisor->orders.list);
}
