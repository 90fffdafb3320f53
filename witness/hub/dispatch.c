#include "witness/hub/dispatch.h"

#include "common/intern.h"
#include "witness/diff/fields.h"
#include "witness/hub/agents.h"
#include "witness/hub/requests.h"

#define SLICE 64

enum ask_state {
	ASK_DUE,
	ASK_WAITING,
	ASK_SILENT,
	ASK_ABSENT,
	ASK_BUSY,
	ASK_REFUSED,
	ASK_STATE_COUNT,
};

/* Where a request stands with one agent. */
struct ask {
	enum ask_state state;
	uint32_t start_count; /* the link's, when the offer was sent */
	uint64_t sent_ns;
};

struct round {
	int64_t serial, last_agent;
	char tenant[TENANT_NAME_MAX + 1];
	struct tunnel_order order;
	struct intern agents; /* their serials, numbered as in `asks` */
	vec_of(struct ask) asks;
	bool has_offers_due, has_met_busy, is_over;
	struct error refusal; /* the first */
};

static void round_free(struct round *round)
{
	if (!round)
		return;
	intern_free(&round->agents);
	vec_free(&round->asks);
	free(round);
}

void dispatch_release(struct dispatch *dispatch)
{
	vec_for_each(round, &dispatch->rounds)
		round_free(*round);
	vec_free(&dispatch->rounds);
}

static struct round *round_new(const json_t *request)
{
	struct round *round = malloc(sizeof(*round));

	if (!round)
		return NULL;
	*round = (struct round){ .serial = number_at(request, "serial"),
				 .last_agent = number_at(request, "last_agent"),
				 .order = { .is_replicate = equals(text_at(request, "kind"), "replicate"),
					    .duration_sec = number_at(request, "duration_sec"),
					    .warmup_sec = number_at(request, "warmup_sec") },
				 .has_offers_due = true };
	snprintf(round->tenant, sizeof(round->tenant), "%s", text_at(request, "tenant"));
	snprintf(round->order.id, sizeof(round->order.id), "%s", text_at(request, "id"));
	snprintf(round->order.workload, sizeof(round->order.workload), "%s", text_at(request, "workload"));
	snprintf(round->order.version, sizeof(round->order.version), "%s", text_at(request, "version"));
	snprintf(round->order.env, sizeof(round->order.env), "%s", text_at(request, "env"));
	return round;
}

static struct ask *find_ask(struct round *round, int64_t agent)
{
	int index = intern_find(&round->agents, &agent, sizeof(agent));

	return index < 0 ? NULL : &round->asks.items[index];
}

static struct ask *add_ask(struct round *round, int64_t agent)
{
	if (vec_reserve(&round->asks, 1) < 0 || intern_add(&round->agents, &agent, sizeof(agent)) < 0)
		return NULL;
	round->asks.items[round->asks.count] = (struct ask){ ASK_DUE };
	return &round->asks.items[round->asks.count++];
}

struct tally {
	size_t in[ASK_STATE_COUNT], asked;
};

static struct tally tally_of(struct round *round)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct tally tally = {};

	vec_for_each(ask, &round->asks) {
		if (ask->state == ASK_WAITING && now_ns > ask->sent_ns + TUNNEL_ANSWER_SEC * NS_PER_SEC)
			ask->state = ASK_SILENT;
		tally.in[ask->state]++;
	}
	tally.asked = round->asks.count;
	return tally;
}

/* `opening` is NULL for a request that has run out of agents, rather than of time. */
static int fail(struct dispatch *dispatch, struct round *round, const char *opening, struct error *error)
{
	const struct tally tally = tally_of(round);
	size_t mute = tally.in[ASK_SILENT] + tally.in[ASK_WAITING] + tally.in[ASK_DUE];
	struct error reason;

	if (opening && round->has_met_busy)
		error_format(&reason, "every agent that could run it stayed busy");
	else if (*round->refusal.text)
		reason = round->refusal;
	else if (tally.asked)
		error_format(&reason, "no agent has a listed, running workload named '%s'",
			     round->order.workload);
	else
		error_format(&reason, "no agent was connected");
	if (tally.asked)
		error_format(&reason, "%s%.800s (%zu agent%s asked", opening ?: "", reason.text, tally.asked,
			     tally.asked == 1 ? "" : "s");
	else
		error_format(&reason, "%s%s", opening ?: "", reason.text);
	if (mute && !round->has_met_busy)
		error_format(&reason, "%s, %zu did not answer", reason.text, mute);
	error_format(&reason, "%s%s", reason.text, tally.asked ? ")" : "");

	auto_unlock sqlite3 *db = control_lock(dispatch->db);
	int result = requests_fail(db, round->tenant, round->order.id, reason.text, error);

	round->is_over = result == 0;
	return result;
}

static int expire(struct dispatch *dispatch, struct round *round, const json_t *request, struct error *error)
{
	char opening[64];

	round->has_offers_due = false;
	snprintf(opening, sizeof(opening), "expired after %.0f s: ", number_at(request, "expiry_sec"));
	return fail(dispatch, round, opening, error);
}

/* Rounds and requests are both in order of their serials, so `*next` only moves forward. */
static struct round *take_round(struct dispatch *old, size_t *next, int64_t serial)
{
	while (*next < old->rounds.count && old->rounds.items[*next]->serial <= serial) {
		struct round **round = &old->rounds.items[(*next)++];

		if ((*round)->serial == serial && !(*round)->is_over)
			return take_pointer(*round);
	}
	return NULL;
}

int dispatch_refresh(struct dispatch *dispatch, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(dispatch->db);
	auto_json json_t *queued = NULL;
	json_t *request;
	size_t i, next = 0;
	int result = requests_list_queued(db, &queued, error);

	if (result < 0)
		return result;

	auto_release(dispatch_release) struct dispatch old = *dispatch;

	*dispatch = (struct dispatch){ db };
	if (vec_reserve(&dispatch->rounds, json_array_size(queued)) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	json_array_foreach(queued, i, request) {
		struct round *round =
			take_round(&old, &next, number_at(request, "serial")) ?: round_new(request);

		if (!round)
			return error_set(error, -ENOMEM, "out of memory");
		dispatch->rounds.items[dispatch->rounds.count++] = round;
		if (number_at(request, "is_expired"))
			result = expire(dispatch, round, request, error) ?: result;
	}
	return result;
}

static bool offer_to(struct round *round, struct link *link, const struct tunnel_message *offer)
{
	if (!link_has_agent(link) || !equals(link->agent.tenant, round->tenant))
		return false;

	struct ask *ask = find_ask(round, link->agent.serial) ?: add_ask(round, link->agent.serial);

	if (!ask || ask->state != ASK_DUE)
		return false;
	*ask = (struct ask){ ASK_WAITING, link->start_count, clock_ns(CLOCK_MONOTONIC) };
	link_send(link, offer);
	return true;
}

static void offer_slice(struct round *round, const struct links *links)
{
	const struct tunnel_message offer = { TUNNEL_OFFER, .order = round->order };
	size_t count = 0;

	/* A workload is most often still where it was. */
	vec_for_each(link, links)
		if ((*link)->agent.serial == round->last_agent)
			count += offer_to(round, *link, &offer);
	for (size_t i = 0; i < links->count && count < SLICE; i++)
		count += offer_to(round, links->items[i], &offer);
	round->has_offers_due = count >= SLICE;
}

bool dispatch_offer(struct dispatch *dispatch, const struct links *links)
{
	bool has_more = false;

	vec_for_each(round, &dispatch->rounds) {
		if ((*round)->is_over || !(*round)->has_offers_due)
			continue;
		offer_slice(*round, links);
		has_more |= (*round)->has_offers_due;
	}
	return has_more;
}

/* It is on disk as this agent's before the agent hears of it. */
static int start(struct dispatch *dispatch, struct round *round, struct link *link, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(dispatch->db);
	int result = requests_start(db, &link->agent, round->order.id, error);

	if (result <= 0)
		return result;
	round->is_over = true;
	link->start_count++;
	memcpy(link->started_id, round->order.id, sizeof(link->started_id));
	link_send(link, &(struct tunnel_message){ TUNNEL_START, .order = round->order });
	return 0;
}

static void describe_refusal(struct error *text, const struct link *link, const struct tunnel_answer *answer)
{
	error_format(text, "%s refused: %s", link->agent.name, answer->reason.text);
}

static int take_back(struct dispatch *dispatch, struct link *link, const struct tunnel_answer *answer,
		     struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(dispatch->db);
	struct error reason;

	*link->started_id = '\0';
	if (answer->why != WHY_REFUSED)
		return requests_hand_back(db, &link->agent, answer->id, error);
	describe_refusal(&reason, link, answer);
	return requests_fail(db, link->agent.tenant, answer->id, reason.text, error);
}

static struct round *find_round(struct dispatch *dispatch, const char *tenant, const char *id)
{
	vec_for_each(round, &dispatch->rounds)
		if (!(*round)->is_over && equals((*round)->order.id, id) && equals((*round)->tenant, tenant))
			return *round;
	return NULL;
}

int dispatch_take_answer(struct dispatch *dispatch, struct link *link, const struct tunnel_message *message,
			 struct error *error)
{
	static const enum ask_state declines[] = {
		[WHY_ABSENT] = ASK_ABSENT, [WHY_BUSY] = ASK_BUSY, [WHY_REFUSED] = ASK_REFUSED
	};
	const struct tunnel_answer *answer = &message->answer;
	bool accepts = message->type == TUNNEL_ACCEPT;

	if (!accepts && equals(answer->id, link->started_id))
		return take_back(dispatch, link, answer, error);

	struct round *round = find_round(dispatch, link->agent.tenant, answer->id);
	struct ask *ask = round ? find_ask(round, link->agent.serial) : NULL;

	if (!ask || (ask->state != ASK_WAITING && ask->state != ASK_SILENT))
		return 0;
	/* One that accepted, and has been given another request since it was asked, is busy by now. */
	ask->state = accepts ? ASK_BUSY : declines[answer->why];
	round->has_met_busy |= ask->state == ASK_BUSY;
	if (ask->state == ASK_REFUSED && !*round->refusal.text)
		describe_refusal(&round->refusal, link, answer);
	return accepts && ask->start_count == link->start_count ? start(dispatch, round, link, error) : 0;
}

static bool is_settled(const struct ask *ask)
{
	return ask && (ask->state == ASK_ABSENT || ask->state == ASK_REFUSED);
}

void dispatch_note_change(struct dispatch *dispatch, const struct caller *agent)
{
	vec_for_each(round, &dispatch->rounds) {
		struct ask *ask = find_ask(*round, agent->serial);

		if (!equals((*round)->tenant, agent->tenant) || is_settled(ask))
			continue;
		if (ask)
			ask->state = ASK_DUE;
		(*round)->has_offers_due = true;
	}
}

void dispatch_retry_busy(struct dispatch *dispatch)
{
	vec_for_each(round, &dispatch->rounds) {
		vec_for_each(ask, &(*round)->asks) {
			(*round)->has_offers_due |= ask->state == ASK_BUSY;
			ask->state = ask->state == ASK_BUSY ? ASK_DUE : ask->state;
		}
	}
}

static int give_up_unless_awaited(struct dispatch *dispatch, struct round *round, struct error *error)
{
	auto_unlock sqlite3 *db = control_lock(dispatch->db);
	auto_json json_t *awaited = NULL;
	json_t *agent;
	size_t i;
	int result = agents_list_awaited(db, round->tenant, &awaited, error);

	json_array_foreach(awaited, i, agent)
		if (!is_settled(find_ask(round, number_at(agent, "serial"))))
			return 0;
	round->has_met_busy = false;
	return result ?: fail(dispatch, round, NULL, error);
}

int dispatch_give_up(struct dispatch *dispatch, struct error *error)
{
	int result = 0;

	vec_for_each(round, &dispatch->rounds) {
		const struct tally tally = tally_of(*round);
		bool has_hope = (*round)->has_offers_due || tally.in[ASK_WAITING] || tally.in[ASK_BUSY];

		/* While no agent has been heard, it waits for one until it expires. */
		if (!(*round)->is_over && !has_hope && tally.asked > tally.in[ASK_DUE])
			result = give_up_unless_awaited(dispatch, *round, error) ?: result;
	}
	return result;
}
