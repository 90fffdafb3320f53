#include "witness/agent/runner.h"

#include <malloc.h>

#include "common/text.h"
#include "witness/agent/collector.h"
#include "witness/agent/comparison.h"
#include "witness/agent/targets.h"
#include "witness/log.h"
#include "witness/thread.h"

#define OWN_ID_BYTES 16

struct runner {
	const char *ptop_path, *directory;
	struct courier *courier;
	struct thread thread; /* ptop dies with the thread that started it */

	pthread_mutex_t mutex;
	struct tunnel_order order; /* its id is empty while nothing runs */
	bool is_due, is_stopping;
};

int runner_describe(const struct tunnel_order *order, uint32_t pid, struct capture_request *ret,
		    struct error *error)
{
	struct capture_request request = { .target_kind = pid ? TARGET_PID : TARGET_WORKLOAD,
					   .pid = pid,
					   .warmup_ms = order->warmup_sec * 1000,
					   .duration_ms = order->duration_sec * 1000,
					   .hz = COLLECTOR_DEFAULT_HZ,
					   .axes = AXIS_ALL,
					   .budget_ppm = COLLECTOR_DEFAULT_BUDGET_PPM };

	memcpy(request.workload, order->workload, sizeof(request.workload));

	int result = targets_apply(&request, error);

	if (result == 0) {
		*ret = request;
		return 0;
	}
	/* Its words may quote the list, which never leaves the host. */
	log_line("%s", error->text);
	return error_set(
		error, result,
		"the target list on the agent's host does not allow it now; the agent's log says why");
}

/* Even a process that only sleeps spends time off the CPU and in a syscall, and holds memory. */
static bool shows_activity(const struct profile *profile)
{
	for (size_t i = 0; i < profile->type_count; i++) {
		const char *name = profile_string(profile, profile->types[i].name);

		if (profile->magnitudes[i] && !equals(name, "off_cpu") && !equals(name, "latency") &&
		    !starts_with(name, "inuse_"))
			return true;
	}
	return false;
}

static bool did_nothing(const struct capture *capture)
{
	vec_for_each(axis, &capture->axes)
		if (shows_activity(axis->profile))
			return false;
	return capture_find_axis(capture, axis_names[AXIS_CPU]) != NULL;
}

static int collect(const struct runner *runner, const struct tunnel_order *order, uint32_t pid, int stop_fd,
		   struct capture **ret, struct error *error)
{
	struct collector_job job = { .ptop_path = runner->ptop_path,
				     .labels = { order->version, order->env, order->is_replicate },
				     .stop_fd = stop_fd,
				     .discard_on_stop = true,
				     .patience_ms = COLLECTOR_PATIENCE_MS };
	struct collected collected;

	log_line("request %s: capturing '%s' as version '%s'%s%s%s for %u s, after %u s of warmup", order->id,
		 order->workload, order->version, *order->env ? " in '" : "", order->env,
		 *order->env ? "'" : "", order->duration_sec, order->warmup_sec);

	int result =
		runner_describe(order, pid, &job.request, error) ?: collector_run(&job, &collected, error);

	if (result == -ECANCELED)
		return error_set(error, result, "the agent was stopped during the capture");
	if (result < 0)
		return result;

	auto_capture struct capture *capture = collected.capture;

	if (*collected.flaw.text)
		return error_set(error, -ESRCH, "%s", collected.flaw.text);
	/* A process that was chosen by its PID may match another entry first. */
	json_string_set(json_object_get(capture->meta, "workload"), order->workload);
	*ret = take_pointer(capture);
	return 0;
}

static void classify(struct result *result, const struct tunnel_order *order)
{
	if (!did_nothing(result->capture))
		return;
	capture_free(take_pointer(result->capture));
	result->status = OUTCOME_NOTHING_TO_PUSH;
	error_format(&result->reason, "'%s' did nothing measurable in %u s", order->workload,
		     order->duration_sec);
}

static void carry_out(struct runner *runner)
{
	const struct tunnel_message request = { TUNNEL_START, .order = runner->order };
	auto_release(result_release) struct result result = {};
	struct error reason;

	if (collect(runner, &request.order, 0, runner->thread.stop_fd, &result.capture, &reason) < 0)
		result = (struct result){ OUTCOME_FAILED, reason };
	else
		classify(&result, &request.order);
	if (courier_submit(runner->courier, &request, &result, &reason) < 0)
		courier_report_loss(runner->courier, request.order.id, reason.text);
}

static int claim(struct runner *runner, const struct tunnel_order *order, bool is_for_own_thread)
{
	with_lock(&runner->mutex);

	if (*runner->order.id || runner->is_stopping)
		return -EBUSY;
	runner->order = *order;
	runner->is_due = is_for_own_thread;
	thread_wake(&runner->thread);
	return 0;
}

static void release(struct runner *runner)
{
	malloc_trim(0);
	with_lock(&runner->mutex);

	*runner->order.id = '\0';
	runner->is_due = false;
}

static bool is_due(struct runner *runner)
{
	with_lock(&runner->mutex);

	return runner->is_due;
}

/* An order that came just before the stop still gets its outcome. */
static void *serve(void *context)
{
	struct runner *runner = context;

	for (bool goes_on = true; goes_on;) {
		goes_on = thread_sleep_until(&runner->thread, UINT64_MAX);
		if (is_due(runner)) {
			carry_out(runner);
			release(runner);
		}
	}
	return NULL;
}

int runner_start(const char *ptop_path, const char *directory, struct courier *courier, struct runner **ret,
		 struct error *error)
{
	auto_free struct runner *runner = malloc(sizeof(*runner));

	if (!runner)
		return error_set(error, -ENOMEM, "out of memory");
	*runner = (struct runner){ ptop_path, directory, courier, .mutex = PTHREAD_MUTEX_INITIALIZER };

	int result = thread_start(&runner->thread, serve, runner, error);

	if (result == 0)
		*ret = take_pointer(runner);
	return result;
}

void runner_stop(struct runner *runner)
{
	if (!runner)
		return;
	pthread_mutex_lock(&runner->mutex);
	runner->is_stopping = true;
	pthread_mutex_unlock(&runner->mutex);
	thread_stop(&runner->thread);
}

void runner_free(struct runner *runner)
{
	runner_stop(runner);
	free(runner);
}

bool runner_is_busy(struct runner *runner)
{
	with_lock(&runner->mutex);

	return *runner->order.id || runner->is_stopping;
}

int runner_begin(struct runner *runner, const struct tunnel_order *order)
{
	return claim(runner, order, true);
}

/* A request enters the spool before it leaves the runner, so none is missed. */
void runner_list_holding(struct runner *runner, struct tunnel_holding *holding)
{
	with_lock(&runner->mutex);

	memcpy(holding->ids[0], runner->order.id, TUNNEL_ID_SIZE);
	holding->count = *runner->order.id != '\0';
	courier_list_holding(runner->courier, holding);
}

bool runner_holds(struct runner *runner, const char *id)
{
	struct tunnel_holding holding;

	runner_list_holding(runner, &holding);
	for (size_t i = 0; i < holding.count; i++)
		if (equals(holding.ids[i], id))
			return true;
	return false;
}

static int keep_in_history(const struct runner *runner, const char *id, struct capture *capture,
			   struct error *error)
{
	auto_release(history_closep) struct history *history = NULL;
	auto_release(history_entry_release) struct history_entry entry = {};
	int result = history_open(runner->directory, &history, error);

	if (result == 0 && comparison_make(history, capture, &entry, error) < 0)
		log_line("request %s: cannot compare with the prior version: %s", id, error->text);
	result = result ?: history_add(history, capture, &entry, error);
	if (result == 0)
		log_line("request %s: stored in the history: %s", id,
			 comparison_headline(&entry, &(struct error){}));
	return result;
}

static int capture_deploy(struct runner *runner, const struct tunnel_message *request, uint32_t pid,
			  int stop_fd, struct error *error)
{
	auto_release(result_release) struct result result = {};
	int code = collect(runner, &request->order, pid, stop_fd, &result.capture, error);

	if (code < 0)
		return code;
	if (!runner->courier)
		return keep_in_history(runner, request->order.id, result.capture, error);
	classify(&result, &request->order);
	return courier_submit(runner->courier, request, &result, error);
}

int runner_capture_deploy(void *context, const struct deploy *deploy, int stop_fd, struct error *error)
{
	struct runner *runner = context;
	struct tunnel_message request = { TUNNEL_ANNOUNCE };
	struct tunnel_order *order = &request.order;
	uint8_t id[OWN_ID_BYTES];

	randombytes_buf(id, sizeof(id));
	sodium_bin2hex(order->id, sizeof(order->id), id, sizeof(id));
	text_clean(order->workload, sizeof(order->workload), deploy->workload, strlen(deploy->workload));
	text_clean(order->version, sizeof(order->version), deploy->version, strlen(deploy->version));
	text_clean(order->env, sizeof(order->env), deploy->env, strlen(deploy->env));
	order->duration_sec = MIN(MAX(deploy->duration_sec, runner->courier ? TUNNEL_DURATION_SEC_MIN : 1),
				  TUNNEL_DURATION_SEC_MAX);
	order->warmup_sec = MIN(deploy->warmup_sec, TUNNEL_WARMUP_SEC_MAX);
	if (claim(runner, order, false) < 0)
		return error_set(error, -EBUSY, "another capture is running");

	int result = capture_deploy(runner, &request, deploy->pid, stop_fd, error);

	release(runner);
	return result;
}
