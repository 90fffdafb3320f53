/*
 * hub.db: tenants, tokens, agents, requests and their captures, webhooks, alerts and the audit log. The hub
 * and the admin commands use it at once, and a commit has reached the disk when it returns.
 */
#pragma once

#include <jansson.h>

#include "witness/formats/capture.h"
#include "witness/store/database.h"

/* What ?1, ?2... stand for. */
#define TEXTS(...) ((const char *const[]){ __VA_ARGS__ })
#define NUMBER(number) (control_number((char[24]){}, number))

const char *control_number(char text[24], int64_t number);

/* False only when there is certainly none. */
bool control_exists(const char *directory);

/* Creates it as needed. */
int control_open(const char *directory, sqlite3 **ret, struct error *error);

/* Threads that share a connection take turns: `auto_unlock sqlite3 *db = control_lock(hub->control)`. */
sqlite3 *control_lock(sqlite3 *db);
void control_unlock(sqlite3 **db);
#define auto_unlock auto_release(control_unlock)

/* Ended by database_end_transaction(). */
int control_begin(sqlite3 *db, struct error *error);

int control_run(sqlite3 *db, const char *sql, const char *const *texts, struct error *error);

/*
 * An array with an object for each row, keyed by the names of its columns. A column that is declared as
 * BOOLEAN or JSON_TEXT gives that, and a TIME gives RFC 3339 text.
 */
int control_rows(sqlite3 *db, const char *sql, const char *const *texts, json_t **ret, struct error *error);

/* The first of those, or NULL when there is none. */
int control_row(sqlite3 *db, const char *sql, const char *const *texts, json_t **ret, struct error *error);

/* -EDQUOT when the tenant has over `limit` rows in that table. Call it after adding one, before the commit.
 */
int control_check_room(sqlite3 *db, const char *table, const char *tenant, int limit, struct error *error);
