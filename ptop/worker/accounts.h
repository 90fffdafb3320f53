/* What is kept apart for each replica. Files, sites and their names are shared by all. */
#pragma once

#include "ptop/runtimes/go_records.h"

struct account {
	struct ledger ledger;
	struct go_records go;
	uint32_t program; /* the file of its first executable, or FILE_ANONYMOUS */
	struct axis_report reports[AXIS_COUNT];
	bool is_described; /* by the monitor, for the window that is to be sent */
	struct replica_report replica;
};

/* Set the first three in a zeroed one. */
struct accounts {
	struct sites *sites;
	const struct spaces *spaces;
	struct ring_settings settings;
	vec_of(struct account *) by_replica; /* NULL where one has been closed */
	vec_of(struct account *) open;
	bool window_is_open;
};

/* Opens an account for a replica that is new. Numbers only rise, so an earlier one is never opened again. */
int accounts_meet(struct accounts *accounts, uint32_t replica);

int accounts_name_labels(struct accounts *accounts, const struct replica_labels *labels);

/* NULL for one that has been closed. */
struct account *accounts_find(const struct accounts *accounts, uint32_t replica);

/* Where a sample of that address space, which may be NULL, is booked. NULL when it is nobody's. */
struct account *accounts_of_space(const struct accounts *accounts, const struct space *space);

/* As the go_records functions of these names, for every account. */
int accounts_take_memory(struct accounts *accounts, uint32_t pid, int fd, int error);
int accounts_open_window(struct accounts *accounts);
int accounts_close_window(struct accounts *accounts);
int accounts_wait_ms(const struct accounts *accounts, int longest_ms);
int accounts_poll(struct accounts *accounts);

/* Gives each account its own reports, from what the monitor knows of the window that has closed. */
void accounts_judge(struct accounts *accounts, const struct axis_report reports[AXIS_COUNT]);

/* Once the window has been sent: empties the accounts, and closes those of replicas that have gone. */
int accounts_turn(struct accounts *accounts);
