#include "witness/diff/work.h"

#include <math.h>

#include "witness/diff/behaviour.h"
#include "witness/diff/inputs.h"
#include "witness/formats/batches.h"

/* Less than this is a heartbeat or a health check, and not what the target works for. */
#define MESSAGES_PER_SEC_MIN 10
#define MESSAGES_SPREAD_MAX 0.25
/* The mix of requests varies, and with it the messages that the same work takes. */
#define MESSAGES_NOISE 0.05
#define PARTING_FACTOR 2

const char *const work_unit_names[WORK_UNIT_COUNT] = {
	[WORK_RUN] = "run",
	[WORK_MESSAGE] = "message",
	[WORK_CPU_SECOND] = "CPU second",
	[WORK_SECOND] = "second",
};

static bool count_messages(const struct capture *capture, const char *direction, struct amount *amount)
{
	const struct profile *profile = complete_profile(capture, "io");
	int type = profile ? profile_find_type(profile, "operations") : -ENOENT;
	struct batches batches = {};

	for (size_t i = 0; type >= 0 && i < profile_sample_count(profile); i++) {
		const struct profile_sample *sample = profile_sample(profile, i);
		const char *name = behaviour_name(profile, sample);
		int batch = batches_index(profile, sample->labels);

		if (batch >= 0 && ends_with(name, direction) &&
		    (starts_with(name, "tcp ") || starts_with(name, "udp ") || starts_with(name, "unix ")))
			batches.sums[batch] += MAX(profile_values(profile, i)[type], 0);
	}
	amount->work = batches_total(&batches);
	if (amount->work <= 0 || amount->work < MESSAGES_PER_SEC_MIN * amount->duration_sec)
		return false;
	amount->work_variance = batches_variance(&batches) / pow(amount->work, 2) + pow(MESSAGES_NOISE, 2);
	return amount->work_variance <= pow(MESSAGES_SPREAD_MAX, 2);
}

/* How far the rate of messages differs between the sides. Infinite when a capture has too few. */
static double measure_messages(const struct diff_input *input, const char *direction, struct amount *amounts)
{
	double shift = 0;

	for (size_t i = 0; i < capture_count(input); i++) {
		if (!count_messages(capture_at(input, i), direction, &amounts[i]))
			return INFINITY;

		double level = log(amounts[i].work / amounts[i].duration_sec);

		shift += side_at(input, i) == BASE ? -level / input->base_count : level / input->head_count;
	}
	return fabs(shift);
}

enum work_unit work_measure(const struct diff_input *input, bool same_work, struct amount *amounts)
{
	enum work_unit unit = same_work ? WORK_RUN : WORK_CPU_SECOND;

	for (size_t i = 0; i < capture_count(input); i++) {
		amounts[i].duration_sec = duration_of(capture_at(input, i));
		if (!same_work && gauge_of(capture_at(input, i), "cpu_sec") <= 0)
			unit = WORK_SECOND;
	}

	/* Traffic moves reads and writes alike. Where reads move far more, they are the change itself. */
	double reads = measure_messages(input, " read", amounts);
	double writes = measure_messages(input, " write", amounts);

	if (!same_work &&
	    isfinite(measure_messages(input, reads <= writes + log(PARTING_FACTOR) ? " read" : " write",
				      amounts)))
		return WORK_MESSAGE;
	for (size_t i = 0; i < capture_count(input); i++) {
		amounts[i].work = unit == WORK_RUN	? 1
				  : unit == WORK_SECOND ? amounts[i].duration_sec
							: gauge_of(capture_at(input, i), "cpu_sec");
		amounts[i].work_variance = 0;
	}
	return unit;
}
