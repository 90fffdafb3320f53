#include "witness/store/history.h"

#include <fcntl.h>
#include <stdio.h>

#include "witness/formats/directory.h"

#define JSON_STORED (JSON_COMPACT | JSON_REAL_PRECISION(10))
#define QUOTE(text) #text
#define NUMBER_TEXT(number) QUOTE(number)

/* In a query on a series, ?1 to ?6 are those of struct keys. */
#define SCOPED_WORKLOAD "coalesce(?6 || '/', '') || ?1"
#define IN_SERIES "FROM captures WHERE workload = " SCOPED_WORKLOAD " AND env = ?2 "
#define LATEST "ORDER BY id DESC LIMIT 1"
#define POOL_SIZE NUMBER_TEXT(HISTORY_POOL_MAX)
#define IN_POOL IN_SERIES "AND version = ?3 AND NOT mislabelled ORDER BY id DESC LIMIT " POOL_SIZE

struct keys {
	const char *workload, *env, *version, *kind, *process, *scope;
};

#define KEY_TEXTS(keys) (keys).workload, (keys).env, (keys).version, (keys).kind, (keys).process, (keys).scope

static const struct database_format format = {
	.file_name = "history.db",
	.title = "witness history",
	.application_id = 0x57746e48, /* "WtnH" */
	.version = 1,
	.schema = HISTORY_SCHEMA,
};

static const char *text_member(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static struct keys keys_of(const struct history *history, const struct capture *capture)
{
	const json_t *meta = capture->meta;

	return (struct keys){ text_member(meta, "workload"),
			      text_member(meta, "env"),
			      text_member(meta, "version"),
			      text_member(meta, "kind"),
			      text_member(json_object_get(meta, "target"), "identity"),
			      history->scope };
}

int history_choose_directory(const char *chosen, char path[PATH_MAX], struct error *error)
{
	const char *const places[][2] = {
		{ chosen, "" },
		{ getenv("RUNNER_IDENTITY_DIR"), "" },
		{ getenv("XDG_STATE_HOME"), "/witness" },
		{ getenv("HOME"), "/.local/state/witness" },
	};
	int result = directory_choose(places, ARRAY_SIZE(places), path);

	if (result == -ENOENT)
		return error_set(error, result,
				 "the history has no place: neither RUNNER_IDENTITY_DIR nor HOME is set");
	return result < 0 ? error_set(error, result, "the path of the state folder is too long") : 0;
}

bool history_exists(const char *directory)
{
	return database_exists(directory, &format);
}

int history_open(const char *directory, struct history **ret, struct error *error)
{
	auto_free struct history *history = calloc(1, sizeof(*history));

	if (!history)
		return error_set(error, -ENOMEM, "out of memory");

	int result = database_open(directory, &format, &history->db, error);

	if (result == 0)
		*ret = take_pointer(history);
	return result;
}

void history_close(struct history *history)
{
	if (history)
		sqlite3_close(history->db);
	free(history);
}

int history_find_baseline(struct history *history, const struct capture *capture, struct history_entry *entry,
			  struct error *error)
{
	/* A replicate looks back from its head, and anything else from now. */
	static const char sql[] =
		"WITH own_head AS (SELECT id " IN_SERIES
		"AND version = ?3 AND kind = 'head' AND ?4 = 'replicate' " LATEST
		"), prior AS (SELECT version " IN_SERIES
		"AND version != ?3 AND kind = 'head' AND NOT mislabelled "
		"AND id < coalesce((SELECT id FROM own_head), id + 1) " LATEST ") "
		"SELECT version, EXISTS (SELECT 1 " IN_SERIES
		"AND version = prior.version AND process = ?5 AND NOT mislabelled) FROM prior";
	const struct keys keys = keys_of(history, capture);
	auto_statement sqlite3_stmt *row = NULL;
	int result = database_prepare(history->db, sql, (const char *[]){ KEY_TEXTS(keys) }, &row, error);

	result = result ?: database_step(row, error);
	if (result <= 0)
		return result;
	entry->baseline = strdup(database_text(row, 0));
	entry->is_mislabelled = sqlite3_column_int(row, 1);
	return entry->baseline ? 0 : error_set(error, -ENOMEM, "out of memory");
}

void history_entry_release(struct history_entry *entry)
{
	free(entry->baseline);
	json_decref(entry->diff);
}

/* Rows start with the id and the meta. */
static int parse_meta(sqlite3_stmt *row, json_t **ret, struct error *error)
{
	auto_json json_t *meta = json_loads(database_text(row, 1), 0, NULL);

	if (!json_is_object(meta))
		return error_set(error, -EBADMSG, "%s: capture %s is damaged",
				 sqlite3_db_filename(sqlite3_db_handle(row), "main"), database_text(row, 0));
	*ret = take_pointer(meta);
	return 0;
}

static int load_axis(const struct history *history, sqlite3_stmt *row, struct capture *capture,
		     struct error *error)
{
	const char *name = database_text(row, 0);
	const void *bytes = sqlite3_column_blob(row, 1);
	size_t size = sqlite3_column_bytes(row, 1);

	if (!history->scope)
		return capture_add_pprof(capture, name, bytes, size, error);
	if (capture_add_profile(capture, name, NULL) < 0 ||
	    buffer_append(&capture->axes.items[capture->axes.count - 1].pprof, bytes, size) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

static int load_capture(struct history *history, sqlite3_stmt *row, struct capture **ret, struct error *error)
{
	auto_capture struct capture *capture = NULL;
	auto_statement sqlite3_stmt *axis = NULL;
	auto_json json_t *meta = NULL;
	const char *id = database_text(row, 0);
	struct error source;
	int result = parse_meta(row, &meta, error);

	error_format(&source, "%s (capture %s)", database_text(row, 2), id);
	result = result ?: capture_new(source.text, meta, &capture, error);
	result = result
			 ?: database_prepare(history->db,
					     "SELECT axis, pprof FROM profiles WHERE capture = ?1", &id,
					     &axis, error);
	while (result == 0 && (result = database_step(axis, error)) > 0)
		result = load_axis(history, axis, capture, error);
	if (result == 0)
		*ret = take_pointer(capture);
	return result;
}

static int prepare_on_pool(struct history *history, const char *sql, const struct capture *peer,
			   const char *version, sqlite3_stmt **ret, struct error *error)
{
	struct keys keys = keys_of(history, peer);

	keys.version = version;
	return database_prepare(history->db, sql, (const char *[]){ KEY_TEXTS(keys) }, ret, error);
}

int history_list_pool(struct history *history, const struct capture *peer, const char *version, char **ret,
		      struct error *error)
{
	static const char sql[] = "SELECT json_group_array(id) FROM (SELECT id " IN_POOL ")";
	auto_statement sqlite3_stmt *row = NULL;
	int result = prepare_on_pool(history, sql, peer, version, &row, error) ?: database_step(row, error);

	if (result < 0)
		return result;
	*ret = strdup(database_text(row, 0));
	return *ret ? 0 : error_set(error, -ENOMEM, "out of memory");
}

int history_load_pool(struct history *history, const struct capture *peer, const char *version,
		      struct history_pool *pool, struct error *error)
{
	static const char sql[] = "SELECT * FROM (SELECT id, meta, version " IN_POOL ") ORDER BY id";
	auto_statement sqlite3_stmt *row = NULL;
	int result = prepare_on_pool(history, sql, peer, version, &row, error);

	while (result == 0 && (result = database_step(row, error)) > 0)
		result = load_capture(history, row, &pool->captures[pool->count++], error);
	return result;
}

void history_pool_release(struct history_pool *pool)
{
	for (size_t i = 0; i < pool->count; i++)
		capture_free(pool->captures[i]);
}

static int insert_capture(struct history *history, const struct capture *capture,
			  const struct history_entry *entry, struct error *error)
{
	static const char sql[] =
		"INSERT INTO captures (workload, env, version, kind, process, baseline, mislabelled, meta, diff) "
		"VALUES (" SCOPED_WORKLOAD ", ?2, ?3, ?4, ?5, ?7, ?8, ?9, ?10)";
	const struct keys keys = keys_of(history, capture);
	auto_free char *meta = json_dumps(capture->meta, JSON_STORED);
	auto_free char *diff = json_dumps(entry->diff, JSON_STORED);
	const char *texts[] = { KEY_TEXTS(keys), entry->baseline, entry->is_mislabelled ? "1" : "0", meta,
				diff };
	auto_statement sqlite3_stmt *insert = NULL;

	return database_prepare(history->db, sql, texts, &insert, error) ?: database_step(insert, error);
}

static int insert_profile(struct history *history, int64_t id, const struct capture_axis *axis,
			  struct error *error)
{
	auto_statement sqlite3_stmt *insert = NULL;
	int result = database_prepare(history->db, "INSERT INTO profiles VALUES (?1, ?2, ?3)", NULL, &insert,
				      error);

	if (result < 0)
		return result;
	sqlite3_bind_int64(insert, 1, id);
	sqlite3_bind_text(insert, 2, axis->name, -1, SQLITE_STATIC);
	sqlite3_bind_blob64(insert, 3, axis->pprof.items, axis->pprof.count, SQLITE_STATIC);
	return database_step(insert, error);
}

int history_insert(struct history *history, const struct capture *capture, const struct history_entry *entry,
		   int64_t *ret_id, struct error *error)
{
	int result = insert_capture(history, capture, entry, error);
	int64_t id = sqlite3_last_insert_rowid(history->db);

	vec_for_each(axis, &capture->axes)
		result = result ?: insert_profile(history, id, axis, error);
	if (result == 0)
		*ret_id = id;
	return result;
}

int history_add(struct history *history, const struct capture *capture, const struct history_entry *entry,
		struct error *error)
{
	int64_t id;
	int result = database_execute(history->db, "BEGIN IMMEDIATE", error);

	result = result ?: history_insert(history, capture, entry, &id, error);
	return database_end_transaction(history->db, result, error);
}

int history_drop_unless_current(struct history *history, int64_t id, struct error *error)
{
	/* Each of the two latest versions keeps its pool, and the head that makes it a baseline. */
	static const char sql[] =
		"WITH series AS (SELECT id, version, kind FROM captures WHERE NOT mislabelled AND "
		"(workload, env) = (SELECT workload, env FROM captures WHERE id = ?1)), "
		"latest AS (SELECT version, max(id) AS head FROM series WHERE kind = 'head' GROUP BY version "
		"ORDER BY head DESC LIMIT 2) "
		"DELETE FROM captures WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM latest JOIN series AS own "
		"USING (version) WHERE own.id = ?1 AND (head = ?1 OR (SELECT count(*) FROM series WHERE "
		"version = own.version AND id > ?1) < " POOL_SIZE "))";
	auto_statement sqlite3_stmt *drop = NULL;
	int result = database_prepare(history->db, sql, NULL, &drop, error);

	if (result < 0)
		return result;
	sqlite3_bind_int64(drop, 1, id);
	return database_step(drop, error) ?: sqlite3_changes(history->db);
}

static int list_capture(json_t *list, sqlite3_stmt *row, struct error *error)
{
	auto_json json_t *diff = json_loads(database_text(row, 3), 0, NULL);
	auto_json json_t *item = NULL;
	int result = parse_meta(row, &item, error);

	if (result < 0)
		return result;
	if (json_object_update_new(item, json_pack("{sI ss? ss? sO?}", "id", sqlite3_column_int64(row, 0),
						   "baseline", database_text(row, 2), "verdict",
						   text_member(diff, "verdict"), "diff", diff)) < 0 ||
	    json_array_append(list, item) < 0)
		return error_set(error, -ENOMEM, "out of memory");
	return 0;
}

int history_list(struct history *history, json_t **ret, struct error *error)
{
	auto_statement sqlite3_stmt *row = NULL;
	auto_json json_t *list = json_array();
	int result = database_prepare(
		history->db, "SELECT id, meta, baseline, diff FROM captures ORDER BY id", NULL, &row, error);

	while (result == 0 && (result = database_step(row, error)) > 0)
		result = list_capture(list, row, error);
	if (result == 0)
		*ret = take_pointer(list);
	return result;
}
