#include "witness/continuous/clerk.h"

#include <ctype.h>
#include <inttypes.h>

#include "witness/log.h"

#define SAID_MAX 1024

/* As Pyroscope names them, where it has a name. */
static const char *const profile_names[AXIS_COUNT] = {
	[AXIS_CPU] = "process_cpu", [AXIS_OFFCPU] = "off_cpu", [AXIS_LOCK] = "mutex",
	[AXIS_ALLOC] = "memory",    [AXIS_INUSE] = "memory",   [AXIS_SYSCALL] = "syscall",
	[AXIS_IO] = "io",	    [AXIS_FAULT] = "fault",    [AXIS_EVENT] = "event",
};

void clerk_free(struct clerk *clerk)
{
	vec_free(&clerk->seats);
	intern_free(&clerk->said);
}

static void say_once(struct clerk *clerk, const char *key, const char *text)
{
	if (intern_find(&clerk->said, key, strlen(key)) >= 0)
		return;
	if (intern_count(&clerk->said) == SAID_MAX)
		intern_free(&clerk->said);
	intern_add(&clerk->said, key, strlen(key));
	log_line("%s", text);
}

void clerk_take_note(struct clerk *clerk, const char *text)
{
	with_lock(&clerk->mutex);

	say_once(clerk, text, text);
}

static bool is_beside(const struct seat *seat, const struct replica_report *replica)
{
	return equals(seat->workload, replica->target.workload) &&
	       equals(seat->container_id, replica->container_id);
}

static struct seat *find_seat(struct clerk *clerk, const struct replica_report *replica)
{
	/* A daemon's first process may have gone, and the next ptop then knows it by the one that is left. */
	vec_for_each(seat, &clerk->seats)
		if (is_beside(seat, replica) &&
		    ((seat->first_pid == replica->target.pid &&
		      seat->start_ticks == replica->target.start_ticks) ||
		     (seat->live_pid == replica->target.pid && seat->live_pid != seat->first_pid)))
			return seat;
	return NULL;
}

static void remember_version(struct seat *seat, const struct replica_report *replica)
{
	memcpy(seat->version, replica->version, sizeof(seat->version));
	memcpy(seat->build_id, replica->build_id, sizeof(seat->build_id));
	seat->version_file_crc = replica->live_pid ? replica->version_file_crc : 0;
}

/* Each new ptop reads the file again, and a deploy may have rewritten it under the old process by then. */
static void keep_first_version(struct clerk *clerk, struct replica_report *replica)
{
	struct seat *seat = find_seat(clerk, replica);

	if (!seat)
		return;
	if (*seat->version && seat->version_file_crc && seat->version_file_crc == replica->version_file_crc &&
	    equals(seat->build_id, replica->build_id))
		memcpy(replica->version, seat->version, sizeof(replica->version));
	remember_version(seat, replica);
}

/* No window tells of one that ended while no ptop ran. */
static void free_empty_seats(struct clerk *clerk)
{
	size_t kept = 0;

	vec_for_each(seat, &clerk->seats)
		if (seat->live_pid && getpgid(seat->live_pid) >= 0)
			clerk->seats.items[kept++] = *seat;
	clerk->seats.count = kept;
}

static bool is_taken(const struct clerk *clerk, const struct replica_report *replica, uint32_t number)
{
	vec_for_each(seat, &clerk->seats)
		if (seat->number == number && seat->live_pid && is_beside(seat, replica))
			return true;
	return false;
}

static uint32_t take_new_seat(struct clerk *clerk, const struct replica_report *replica)
{
	struct seat seat = { .first_pid = replica->target.pid,
			     .live_pid = replica->live_pid,
			     .start_ticks = replica->target.start_ticks };

	memcpy(seat.workload, replica->target.workload, sizeof(seat.workload));
	memcpy(seat.container_id, replica->container_id, sizeof(seat.container_id));
	remember_version(&seat, replica);
	while (is_taken(clerk, replica, seat.number))
		seat.number++;
	(void)vec_push(&clerk->seats, seat);
	return seat.number;
}

static json_t *labels_of(const struct replica_report *replica, uint32_t seat)
{
	auto_json json_t *labels = json_object();
	char number[16], pid[16];
	const char *const pairs[][2] = {
		{ "service_name", replica->target.workload },
		{ "version", *replica->version ? replica->version : replica->build_id },
		{ "env", replica->env },
		{ "replica", number },
		{ "container_id", replica->container_id },
		{ "namespace", replica->namespace },
		{ "pod", replica->pod },
		{ "__pod_uid", replica->pod_uid },
		{ "__pid", pid },
		{ "__executable", replica->target.executable },
		{ "__build_id", replica->build_id },
	};

	snprintf(number, sizeof(number), "%" PRIu32, seat);
	snprintf(pid, sizeof(pid), "%" PRIu32, replica->target.pid);
	for (size_t i = 0; labels && i < ARRAY_SIZE(pairs); i++)
		if (label_set(labels, pairs[i][0], pairs[i][1]) < 0)
			return NULL;
	return take_pointer(labels);
}

/* A reason may hold a figure that differs in every window. */
static void explain_axis(struct clerk *clerk, const char *workload, const struct axis_report *axis)
{
	struct error text, key;
	size_t length = 0;

	error_format(&text, "the %s axis of %s is %s: %s", axis_names[axis->axis], workload,
		     axis_state_names[axis->state], axis->reason);
	for (const char *at = text.text, *reason = strstr(at, ": "); *at; at++)
		if (at < reason || !isdigit((unsigned char)*at))
			key.text[length++] = *at;
	key.text[length] = '\0';
	say_once(clerk, key.text, text.text);
}

static void publish(struct clerk *clerk, const struct window_replica *replica, uint32_t seat)
{
	auto_json json_t *labels = labels_of(&replica->report, seat);
	const char *workload = replica->report.target.workload;
	struct metrics *metrics = &clerk->outlet->metrics;

	metrics_add(metrics, METRIC_FOLLOWED_SECONDS, (double)replica->report.duration_ns / NS_PER_SEC,
		    workload);
	for (int axis = 0; axis < AXIS_COUNT; axis++) {
		const struct axis_report *report = &replica->transcript.axes[axis];

		if (!(replica->transcript.requested_axes & AXIS_BIT(axis)))
			continue;
		if (report->state != AXIS_COMPLETE)
			explain_axis(clerk, workload, report);
		if (report->state != AXIS_UNAVAILABLE) {
			outlet_publish(clerk->outlet, labels, profile_names[axis], axis_names[axis],
				       &replica->transcript.pprofs[axis]);
			metrics_add(metrics, METRIC_SAMPLES, report->samples, workload, axis_names[axis]);
		}
		metrics_add(metrics, METRIC_PROFILES, 1, workload, axis_names[axis],
			    axis_state_names[report->state]);
	}
}

static void publish_all(struct clerk *clerk, const struct window *window)
{
	auto_vec vec_of(const struct window_replica *) newcomers = {};

	vec_for_each(replica, &window->replicas) {
		struct seat *seat = find_seat(clerk, &replica->report);

		if (!seat && vec_push(&newcomers, replica) == 0)
			continue;
		if (seat)
			seat->live_pid = replica->report.live_pid;
		publish(clerk, replica, seat ? seat->number : take_new_seat(clerk, &replica->report));
	}
	if (newcomers.count)
		free_empty_seats(clerk);
	vec_for_each(newcomer, &newcomers) {
		const struct replica_report *report = &(*newcomer)->report;
		uint32_t seat = take_new_seat(clerk, report);

		log_line("following %s %s, pid %u, as replica %u", report->target.workload,
			 *report->version ? report->version : report->build_id, report->target.pid, seat);
		publish(clerk, *newcomer, seat);
	}
}

void clerk_take_window(struct clerk *clerk, struct window *window)
{
	with_lock(&clerk->mutex);

	vec_for_each(replica, &window->replicas) {
		if (!*replica->report.env)
			outlet_default_env(clerk->outlet, replica->report.env, sizeof(replica->report.env));
		keep_first_version(clerk, &replica->report);
		deploys_see(clerk->deploys, &replica->report);
	}
	deploys_review(clerk->deploys);
	publish_all(clerk, window);
	metrics_add(&clerk->outlet->metrics, METRIC_WINDOWS, 1);
}
