#include "ptop/worker/accounts.h"

#include "ptop/runtimes/go_coverage.h"

int accounts_meet(struct accounts *accounts, uint32_t replica)
{
	if (replica < accounts->by_replica.count)
		return 0;
	while (accounts->by_replica.count <= replica)
		if (vec_push(&accounts->by_replica, NULL) < 0)
			return -ENOMEM;

	struct account *account = vec_reserve(&accounts->open, 1) < 0 ? NULL : malloc(sizeof(*account));

	if (!account)
		return -ENOMEM;
	*account = (struct account){
		.ledger = { .stacks.sites = accounts->sites,
			    .axes = accounts->settings.axes,
			    .period_ns = accounts->settings.period_ns },
		.go.reader = { &account->ledger, accounts->spaces, { &account->ledger.stacks } },
		.program = FILE_ANONYMOUS,
	};
	accounts->by_replica.items[replica] = accounts->open.items[accounts->open.count++] = account;
	return accounts->window_is_open ? go_records_open_window(&account->go) : 0;
}

struct account *accounts_find(const struct accounts *accounts, uint32_t replica)
{
	return replica < accounts->by_replica.count ? accounts->by_replica.items[replica] : NULL;
}

int accounts_name_labels(struct accounts *accounts, const struct replica_labels *labels)
{
	int result = accounts_meet(accounts, labels->replica);
	struct account *account = accounts_find(accounts, labels->replica);

	if (account)
		account->ledger.stacks.labelling.names = labels->names;
	return result;
}

struct account *accounts_of_space(const struct accounts *accounts, const struct space *space)
{
	if (!accounts->settings.has_replicas)
		return accounts_find(accounts, 0);
	return space ? accounts_find(accounts, space->replica) : NULL;
}

int accounts_take_memory(struct accounts *accounts, uint32_t pid, int fd, int error)
{
	vec_for_each(account, &accounts->open)
		if (go_records_awaits_memory(&(*account)->go, pid))
			return go_records_take_memory(&(*account)->go, pid, fd, error);
	close_fd(&fd);
	return 0;
}

static int for_each_go(struct accounts *accounts, int (*act)(struct go_records *go))
{
	int result = 0;

	vec_for_each(account, &accounts->open)
		result = result ?: act(&(*account)->go);
	return result;
}

int accounts_open_window(struct accounts *accounts)
{
	accounts->window_is_open = true;
	return for_each_go(accounts, go_records_open_window);
}

int accounts_close_window(struct accounts *accounts)
{
	return for_each_go(accounts, go_records_close_window);
}

int accounts_wait_ms(const struct accounts *accounts, int longest_ms)
{
	vec_for_each(account, &accounts->open)
		longest_ms = go_records_wait_ms(&(*account)->go, longest_ms);
	return longest_ms;
}

int accounts_poll(struct accounts *accounts)
{
	return for_each_go(accounts, go_records_poll);
}

void accounts_judge(struct accounts *accounts, const struct axis_report reports[AXIS_COUNT])
{
	vec_for_each(each, &accounts->open) {
		struct account *account = *each;

		memcpy(account->reports, reports, sizeof(account->reports));
		go_coverage_judge(&account->go, account->reports);
		if (accounts->window_is_open)
			go_records_reopen_window(&account->go);
	}
}

static int turn(struct account *account)
{
	auto_release(intern_free) struct intern earlier = account->ledger.stacks.all;

	account->is_described = false;
	account->ledger.stacks.all = (struct intern){};
	return ledger_turn(&account->ledger, &earlier) ?: go_records_carry_stacks(&account->go, &earlier);
}

int accounts_turn(struct accounts *accounts)
{
	int result = 0;

	accounts->open.count = 0;
	vec_for_each(each, &accounts->by_replica) {
		struct account *account = *each;

		if (account && account->is_described && account->replica.live_pid) {
			accounts->open.items[accounts->open.count++] = account;
			result = result ?: turn(account);
		} else if (account) {
			go_records_free(&account->go);
			ledger_free(&account->ledger);
			free(take_pointer(*each));
		}
	}
	return result;
}
