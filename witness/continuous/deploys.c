#include "witness/continuous/deploys.h"

#include "witness/log.h"

#define RETRY_MAX_NS (600 * NS_PER_SEC)
#define DOUBLINGS_MAX 16

static uint64_t window_ns(const struct deploys *deploys)
{
	return deploys->pacing.window_ms * NS_PER_MS;
}

static void save(struct deploys *deploys)
{
	struct error error;

	if (deploys->releases.has_changed && releases_save(&deploys->releases, deploys->path, &error) < 0)
		log_line("%s, so a restart of the agent may capture a release again", error.text);
}

/* Each attempt uses its PID up, so the next waits for a window that shows the release still running. */
static bool take_due(struct deploys *deploys, struct release *ret, struct pacing *ret_pacing)
{
	with_lock(&deploys->mutex);
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	vec_for_each(release, &deploys->releases.all) {
		if (release->is_captured || !release->pid || release->due_ns > now_ns ||
		    release->seen_ns + 2 * window_ns(deploys) + NS_PER_SEC < now_ns)
			continue;
		*ret = *release;
		*ret_pacing = deploys->pacing;
		release->pid = 0;
		return true;
	}
	return false;
}

static void record(struct deploys *deploys, const struct release *tried, int result)
{
	with_lock(&deploys->mutex);
	struct release *release = releases_find(&deploys->releases, tried);

	if (!release || result == -EBUSY)
		return;
	release->is_captured = result == 0;
	release->due_ns = clock_ns(CLOCK_MONOTONIC) +
			  MIN(window_ns(deploys) << MIN(release->failures, DOUBLINGS_MAX), RETRY_MAX_NS);
	release->failures += result < 0;
	deploys->releases.has_changed |= result == 0;
	save(deploys);
}

static void capture(struct deploys *deploys, const struct release *release, const struct pacing *pacing)
{
	const struct continuous_host *host = deploys->host;
	struct deploy deploy = {
		release->workload,	     release->label,	       release->env, release->pid,
		pacing->deploy_duration_sec, pacing->deploy_warmup_sec
	};
	struct error error;
	int result = host->on_deploy(host->context, &deploy, deploys->thread.stop_fd, &error);

	if (result < 0 && result != -EBUSY)
		log_line("the capture of %s %s on deploy is left for later: %s", deploy.workload,
			 deploy.version, error.text);
	record(deploys, release, result);
	if (result != -EBUSY)
		metrics_add(deploys->metrics, METRIC_DEPLOY_CAPTURES, 1, deploy.workload,
			    result < 0 ? "failed" : "done");
}

static void *run(void *pointer)
{
	struct deploys *deploys = pointer;
	struct release release;
	struct pacing pacing;

	for (bool was_busy = false; thread_sleep_until(&deploys->thread, was_busy ? 0 : UINT64_MAX);)
		if ((was_busy = take_due(deploys, &release, &pacing)))
			capture(deploys, &release, &pacing);
	return NULL;
}

int deploys_start(struct deploys *deploys, const struct continuous_host *host, struct metrics *metrics,
		  struct error *error)
{
	deploys->host = host;
	deploys->metrics = metrics;
	snprintf(deploys->path, sizeof(deploys->path), "%s/releases.json", host->directory);
	return releases_load(&deploys->releases, deploys->path, error)
		       ?: thread_start(&deploys->thread, run, deploys, error);
}

void deploys_stop(struct deploys *deploys)
{
	thread_stop(&deploys->thread);
	vec_free(&deploys->releases.all);
}

void deploys_configure(struct deploys *deploys, const struct pacing *pacing)
{
	with_lock(&deploys->mutex);

	deploys->pacing = *pacing;
}

void deploys_see(struct deploys *deploys, const struct replica_report *replica)
{
	with_lock(&deploys->mutex);

	if (replica->captures_on_deploy && replica->live_pid &&
	    releases_see(&deploys->releases, replica, clock_ns(CLOCK_MONOTONIC)) < 0)
		log_line("there is no room to note a release of %s, so it is not captured",
			 replica->target.workload);
}

void deploys_review(struct deploys *deploys)
{
	with_lock(&deploys->mutex);

	releases_forget_replaced(&deploys->releases, window_ns(deploys) * 3 / 2);
	save(deploys);
	vec_for_each(release, &deploys->releases.all)
		if (!release->is_captured && release->pid)
			thread_wake(&deploys->thread);
}
