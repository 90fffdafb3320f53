#include "witness/hub/fleet.h"

#include <stdatomic.h>
#include <sys/epoll.h>

#include "witness/diff/fields.h"
#include "witness/hub/agents.h"
#include "witness/hub/dispatch.h"
#include "witness/hub/features.h"
#include "witness/hub/requests.h"
#include "witness/log.h"

#define TICK_NS (200 * NS_PER_MS)
#define TICKS_BEFORE_BUSY_RETRY 5
#define STRANGERS_MAX 1024 /* tunnels that have not yet said hello */

struct presence {
	int64_t agent;
	char version[64];
	bool is_here;
};

struct fleet {
	struct link_owner owner;
	struct hub *hub;
	struct mailbox mailbox;
	pthread_t thread;
	time_t started_at;
	struct links links; /* oldest first */
	struct dispatch dispatch;
	/* Stored once a tick, so that a thousand agents that come back at once cost one commit. */
	vec_of(struct presence) changes;
	uint64_t tick_count;
	struct error last_failure;
	atomic_bool is_woken, is_stopping;
	_Atomic size_t agent_count, queued_count;
};

/* A full disk would otherwise be logged five times a second. */
static void report(struct fleet *fleet, int result, const struct error *error)
{
	if (result >= 0 || equals(error->text, fleet->last_failure.text))
		return;
	fleet->last_failure = *error;
	log_line("cannot hand out requests: %s", error->text);
}

static void note_presence(struct fleet *fleet, const struct caller *agent, const char *version)
{
	struct presence change = { agent->serial, .is_here = version };

	snprintf(change.version, sizeof(change.version), "%s", version ?: "");
	if (vec_push(&fleet->changes, change) < 0)
		log_line("out of memory");
	dispatch_note_change(&fleet->dispatch, agent);
}

/* For a link that has ended. A second call does nothing. */
static void see_off(struct fleet *fleet, struct link *link)
{
	if (!link->agent.serial)
		return;
	log_line("%s: %s has left: %s", link->agent.tenant, link->agent.name, link->end);
	note_presence(fleet, &link->agent, NULL);
	link->agent.serial = 0;
}

static int on_hello(struct link_owner *owner, struct link *link, const struct tunnel_hello *hello,
		    struct error *error)
{
	struct fleet *fleet = owner_of(owner, struct fleet, owner);
	auto_unlock sqlite3 *db = control_lock(fleet->hub->control);

	vec_for_each(other, &fleet->links) {
		if (*other == link || (*other)->agent.serial != link->agent.serial)
			continue;
		link_refuse(*other, "another tunnel was opened with the same key", false);
		see_off(fleet, *other);
	}
	log_line("%s: %s has connected", link->agent.tenant, link->agent.name);
	note_presence(fleet, &link->agent, hello->version);
	return requests_settle(db, &link->agent, &hello->holding, error);
}

static void on_answer(struct link_owner *owner, struct link *link, const struct tunnel_message *answer)
{
	struct fleet *fleet = owner_of(owner, struct fleet, owner);
	struct error error;

	report(fleet, dispatch_take_answer(&fleet->dispatch, link, answer, &error), &error);
}

static void adopt(struct job *job)
{
	struct upgraded *upgraded = owner_of(job, struct upgraded, job);
	struct fleet *fleet = upgraded->hub->fleet;
	struct link *link = link_new(&fleet->owner, upgraded);

	if (link && vec_push(&fleet->links, link) < 0)
		link_free(link);
}

void fleet_adopt(struct fleet *fleet, struct upgraded *upgraded)
{
	upgraded->job.run = adopt;
	mailbox_post(&fleet->mailbox, &upgraded->job);
}

void fleet_wake(struct fleet *fleet)
{
	fleet->is_woken = true;
	mailbox_wake(&fleet->mailbox);
}

static void remove_ended(struct fleet *fleet)
{
	size_t kept = 0, agent_count = 0;

	vec_for_each(link, &fleet->links)
		agent_count += link_has_agent(*link);

	size_t others = fleet->links.count - agent_count;

	vec_for_each(link, &fleet->links) {
		if (!link_has_agent(*link) && others-- > STRANGERS_MAX)
			link_end(*link, "too many others are waiting");
		if (!link_has_ended(*link)) {
			fleet->links.items[kept++] = *link;
			continue;
		}
		see_off(fleet, *link);
		link_free(*link);
	}
	fleet->links.count = kept;
	fleet->agent_count = agent_count;
}

static int store_presence(struct fleet *fleet, sqlite3 *db, struct error *error)
{
	if (fleet->changes.count == 0)
		return 0;

	int result = control_begin(db, error);

	vec_for_each(change, &fleet->changes)
		result = result
				 ?: agents_note_presence(db, change->agent,
							 change->is_here ? change->version : NULL, error);
	result = database_end_transaction(db, result, error);
	if (result == 0)
		vec_free(&fleet->changes);
	return result;
}

static int expel_revoked(struct fleet *fleet, sqlite3 *db, struct error *error)
{
	auto_json json_t *revoked = NULL;
	json_t *agent;
	size_t i;
	int result = agents_list_revoked_but_connected(db, &revoked, error);

	json_array_foreach(revoked, i, agent)
		vec_for_each(link, &fleet->links)
			if ((*link)->agent.serial == (int64_t)number_at(agent, "serial"))
				link_refuse(*link, "this agent was revoked", true);
	return result;
}

static void catch_up(struct fleet *fleet, bool is_tick)
{
	auto_unlock sqlite3 *db = control_lock(fleet->hub->control);
	struct error error;
	int result = is_tick ? store_presence(fleet, db, &error) : 0;

	if (result == 0 && is_tick)
		result = dispatch_give_up(&fleet->dispatch, &error);
	report(fleet, result, &error);
	report(fleet, expel_revoked(fleet, db, &error), &error);
	report(fleet, requests_fail_hopeless(db, fleet->started_at, &error), &error);
	report(fleet, dispatch_refresh(&fleet->dispatch, &error), &error);
	fleet->queued_count = fleet->dispatch.rounds.count;
}

static void tick(struct fleet *fleet, uint64_t now_ns)
{
	vec_for_each(link, &fleet->links)
		link_check_deadline(*link, now_ns);
	remove_ended(fleet);
	catch_up(fleet, true);
	if (++fleet->tick_count % TICKS_BEFORE_BUSY_RETRY == 0)
		dispatch_retry_busy(&fleet->dispatch);
}

static void handle_events(struct fleet *fleet, int wait_ms)
{
	struct epoll_event events[256];
	int count = epoll_wait(fleet->owner.epoll_fd, events, ARRAY_SIZE(events), wait_ms);

	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr)
			link_pump(events[i].data.ptr);
		else
			mailbox_run(&fleet->mailbox);
	}
}

static void *run(void *context)
{
	struct fleet *fleet = context;

	for (uint64_t tick_ns = 0; !fleet->is_stopping;) {
		uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);

		if (now_ns >= tick_ns) {
			tick(fleet, now_ns);
			tick_ns = now_ns + TICK_NS;
		}
		if (atomic_exchange(&fleet->is_woken, false))
			catch_up(fleet, false);

		bool has_more = dispatch_offer(&fleet->dispatch, &fleet->links);

		remove_ended(fleet);
		handle_events(fleet, has_more ? 0 : (tick_ns - now_ns) / NS_PER_MS + 1);
	}
	return NULL;
}

static void fleet_free(struct fleet *fleet)
{
	vec_for_each(link, &fleet->links)
		link_free(*link);
	vec_free(&fleet->links);
	vec_free(&fleet->changes);
	dispatch_release(&fleet->dispatch);
	close_fd(&fleet->mailbox.fd);
	close_fd(&fleet->owner.epoll_fd);
	free(fleet);
}
DEFINE_RELEASE(struct fleet *, fleet_free)

static int start(struct hub *hub, struct error *error)
{
	auto_release(fleet_freep) struct fleet *fleet = malloc(sizeof(*fleet));

	if (!fleet)
		return error_set(error, -ENOMEM, "out of memory");
	*fleet = (struct fleet){ .owner = { epoll_create1(EPOLL_CLOEXEC), on_hello, on_answer },
				 .hub = hub,
				 .started_at = time(NULL),
				 .dispatch.db = hub->control };
	if (mailbox_open(&fleet->mailbox) < 0 ||
	    epoll_ctl(fleet->owner.epoll_fd, EPOLL_CTL_ADD, fleet->mailbox.fd,
		      &(struct epoll_event){ EPOLLIN }) < 0)
		return error_set(error, -errno, "cannot watch tunnels: %m");

	int result = agents_note_restart(hub->control, true, error);

	if (result < 0)
		return result;
	result = pthread_create(&fleet->thread, NULL, run, fleet);
	if (result != 0)
		return error_set(error, -result, "cannot start a thread: %s", strerror(result));
	hub->fleet = take_pointer(fleet);
	return 0;
}

static void stop(struct hub *hub)
{
	struct fleet *fleet = hub->fleet;
	struct error error;

	fleet->is_stopping = true;
	mailbox_wake(&fleet->mailbox);
	pthread_join(fleet->thread, NULL);
	mailbox_run(&fleet->mailbox);
	report(fleet,
	       store_presence(fleet, hub->control, &error)
		       ?: agents_note_restart(hub->control, false, &error),
	       &error);
	fleet_free(take_pointer(hub->fleet));
}

static void write_metrics(struct hub *hub, FILE *out)
{
	hub_write_metric(out, "witness_hub_agents", "Agents whose tunnel is open.", hub->fleet->agent_count);
	hub_write_metric(out, "witness_hub_requests_queued", "Requests that no agent has yet taken.",
			 hub->fleet->queued_count);
}

const struct feature fleet_feature = { .start = start, .write_metrics = write_metrics, .stop = stop };
