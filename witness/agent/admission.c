#include "witness/agent/admission.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "witness/agent/finder.h"
#include "witness/log.h"
#include "witness/thread.h"

#define HOUR_NS (3600 * NS_PER_SEC)
/* Each message may cost a look through /proc: ten a second, and forty at once. */
#define MESSAGE_COST_NS (100 * NS_PER_MS)
#define CREDIT_NS (40 * MESSAGE_COST_NS)
#define GO_ON (-1) /* in place of an enum tunnel_why */

static uint64_t hash_of(const char *id)
{
	return XXH64(id, strlen(id), 0);
}

static bool recalls(const struct id_memory *memory, const char *id)
{
	uint64_t hash = hash_of(id);

	for (size_t i = 0; i < MIN(memory->count, ADMISSION_MEMORY); i++)
		if (memory->hashes[i] == hash)
			return true;
	return false;
}

static void memorize(struct id_memory *memory, const char *id)
{
	memory->hashes[memory->count++ % ADMISSION_MEMORY] = hash_of(id);
}

void admission_set_list(struct admission *admission, struct allowlist *list)
{
	with_lock(&admission->mutex);

	allowlist_free(admission->list);
	admission->list = list;
}

static bool is_listed(struct admission *admission, const char *workload)
{
	with_lock(&admission->mutex);

	return allowlist_require(admission->list, workload, "", &(struct error){}) == 0;
}

/* A flood is logged once, so that it cannot fill the disk. */
static bool has_credit(struct admission *admission)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

	if (admission->credit_spent_until_ns <= now_ns) {
		admission->credit_spent_until_ns = now_ns;
		admission->is_flooded = false;
	}
	if (admission->credit_spent_until_ns - now_ns < CREDIT_NS) {
		admission->credit_spent_until_ns += MESSAGE_COST_NS;
		return true;
	}
	if (!admission->is_flooded)
		log_line(
			"the hub is sending over ten requests a second; the excess is put off, and not logged");
	admission->is_flooded = true;
	return false;
}

static int decline(enum tunnel_why why, struct error *reason, const char *text)
{
	error_format(reason, "%s", text);
	return why;
}

/* The reason for an absence is for the log alone. */
static int look_for_target(struct admission *admission, const struct tunnel_order *order,
			   struct error *reason)
{
	struct capture_request request;
	int result =
		is_listed(admission, order->workload) ? runner_describe(order, 0, &request, reason) : -EACCES;

	if (result == -EACCES)
		return decline(WHY_ABSENT, reason, "it is not in the target list");
	result = result ?: finder_ask(admission->ptop_path, &request, admission->stop_fd, reason);
	if (result == 0)
		return decline(WHY_ABSENT, reason, "it is not running here");
	return result > 0 ? GO_ON : result == -ECANCELED ? WHY_BUSY : WHY_REFUSED;
}

/* Where the next start is noted, over the one that was a whole budget earlier. */
static uint64_t *oldest_start(struct admission *admission)
{
	return &admission->started_ns[admission->started.count % admission->captures_per_hour];
}

static int check_budget(struct admission *admission, struct error *reason)
{
	uint64_t age_ns = clock_ns(CLOCK_BOOTTIME) - *oldest_start(admission);

	if (admission->started.count < admission->captures_per_hour || age_ns >= HOUR_NS)
		return GO_ON;
	error_format(
		reason,
		"this agent has spent its budget of %u an hour (RUNNER_CAPTURES_PER_HOUR); the next capture is due in %u min",
		admission->captures_per_hour, (unsigned int)howmany(HOUR_NS - age_ns, 60 * NS_PER_SEC));
	return WHY_REFUSED;
}

static int judge(struct admission *admission, const struct tunnel_message *request, struct error *reason)
{
	const struct tunnel_order *order = &request->order;

	if (recalls(&admission->started, order->id))
		return decline(WHY_REFUSED, reason,
			       "this agent has already carried out a request with that id");

	int why = look_for_target(admission, order, reason);

	why = why == GO_ON ? check_budget(admission, reason) : why;
	if (why != GO_ON)
		return why;
	if (request->type == TUNNEL_OFFER ? runner_is_busy(admission->runner)
					  : runner_begin(admission->runner, order) < 0)
		return decline(WHY_BUSY, reason, "another capture is running");
	if (request->type == TUNNEL_START) {
		*oldest_start(admission) = clock_ns(CLOCK_BOOTTIME);
		memorize(&admission->started, order->id);
	}
	return GO_ON;
}

/* The hub repeats what is put off. */
static void log_answer(struct admission *admission, const struct tunnel_order *order, int why,
		       const struct error *reason)
{
	if (why == WHY_BUSY && recalls(&admission->put_off, order->id))
		return;
	if (why == WHY_BUSY)
		memorize(&admission->put_off, order->id);
	log_line("request %s: %s '%s'%s%s", order->id,
		 why == GO_ON	   ? "ready to capture"
		 : why == WHY_BUSY ? "put off"
				   : "declined",
		 order->workload, why == GO_ON ? "" : ": ", why == GO_ON ? "" : reason->text);
}

bool admission_consider(struct admission *admission, const struct tunnel_message *request,
			const struct error *flaw, struct tunnel_message *answer)
{
	const struct tunnel_order *order = &request->order;
	struct error reason = {};
	int why = GO_ON;

	if (!flaw && runner_holds(admission->runner, order->id)) {
		/* It is already under way. */
	} else if (!has_credit(admission)) {
		why = decline(WHY_BUSY, &reason, "requests are coming too fast");
	} else {
		why = flaw ? decline(WHY_REFUSED, &reason, flaw->text) : judge(admission, request, &reason);
		if (why != GO_ON || request->type == TUNNEL_OFFER)
			log_answer(admission, order, why, &reason);
	}
	*answer = (struct tunnel_message){ why == GO_ON ? TUNNEL_ACCEPT : TUNNEL_DECLINE };
	memcpy(answer->answer.id, order->id, TUNNEL_ID_SIZE);
	answer->answer.why = why;
	if (why != WHY_ABSENT)
		answer->answer.reason = reason;
	return why != GO_ON || request->type == TUNNEL_OFFER;
}
