#include "witness/series/store.h"

#include <semaphore.h>
#include <sys/statvfs.h>

#include "witness/log.h"
#include "witness/series/upkeep.h"
#include "witness/thread.h"

#define MERGES_AT_ONCE 2
#define LISTS_AT_ONCE 4
/* A commit costs as much as several uploads, so under load they are spaced out to be shared by more. */
#define BUSY_COMMIT_INTERVAL_NS (5 * NS_PER_MS)
#define LOG_CHECKPOINT_PAGES 1000
#define LOG_LONG_PAGES 16384

struct request {
	struct request *next;
	const char *tenant;
	struct upload *uploads;
	size_t count;
	struct error *error;
	int result;
	sem_t done;
};

struct series_store {
	char *directory;
	sem_t lanes[LANE_COUNT];
	struct thread thread;

	pthread_mutex_t lock;
	struct request *first, **last;
	struct series_counts counts;
	size_t reader_count;
	bool holds_readers;
	pthread_cond_t readers_released;

	/* The rest is the thread's. */
	struct writer writer;
	struct upkeep upkeep;
	int long_log_pages;
	struct error error;
};

static int check_free_space(const char *directory, struct error *error)
{
	struct statvfs disk;

	if (statvfs(directory, &disk) == 0 && disk.f_blocks &&
	    disk.f_bavail * disk.f_frsize < STORE_FREE_BYTES_MIN)
		return error_set(error, -EAGAIN, "the hub's disk has less than %zu MiB free",
				 STORE_FREE_BYTES_MIN / MIB);
	return 0;
}

static int write_requests(struct series_store *store, struct request *first)
{
	struct sql *sql = &store->writer.sql;
	int result = check_free_space(store->directory, sql->error) ?: sql_run(sql, "BEGIN IMMEDIATE", NULL);

	if (result < 0)
		return result;
	for (struct request *request = first; request && result == 0; request = request->next) {
		request->result =
			writer_add(&store->writer, request->tenant, request->uploads, request->count);
		if (request->result < 0)
			*request->error = store->error;
		/* Some failures take the whole transaction with them. */
		if (sqlite3_get_autocommit(sql->db))
			result = request->result;
	}
	result = database_end_transaction(sql->db, result, sql->error);
	if (result < 0)
		writer_close_all(&store->writer);
	return result;
}

/* Returns how many requests shared the commit. */
static size_t commit(struct series_store *store, struct request *first)
{
	int result = write_requests(store, first);
	size_t requests = 0;

	pthread_mutex_lock(&store->lock);
	for (struct request *request = first; request && result == 0; request = request->next)
		store->counts.uploads += request->result == 0 ? request->count : 0;
	store->counts.commits += result == 0;
	pthread_mutex_unlock(&store->lock);
	for (struct request *request = first, *next; request; request = next, requests++) {
		next = request->next;
		if (result < 0) {
			request->result = result;
			*request->error = store->error;
		}
		sem_post(&request->done);
	}
	writer_trim(&store->writer);
	return requests;
}

static struct request *take_requests(struct series_store *store)
{
	with_lock(&store->lock);

	store->last = &store->first;
	return take_pointer(store->first);
}

/*
 * The write-ahead log starts again only at a moment with no reader, which queries that overlap never leave.
 * Once it is long, new ones wait for that moment. A backup reads too, so the bar rises after each try.
 */
static int after_commit(void *argument, sqlite3 *db, const char *name, int log_pages)
{
	struct series_store *store = argument;

	if (log_pages >= LOG_CHECKPOINT_PAGES)
		sqlite3_wal_checkpoint(db, name);
	if (log_pages < LOG_LONG_PAGES) {
		store->long_log_pages = LOG_LONG_PAGES;
	} else if (log_pages >= store->long_log_pages) {
		with_lock(&store->lock);

		store->holds_readers = true;
		store->long_log_pages = log_pages + log_pages / 2;
	}
	return SQLITE_OK;
}

static void release_readers(struct series_store *store)
{
	with_lock(&store->lock);

	if (!store->holds_readers || store->reader_count)
		return;
	sqlite3_wal_checkpoint(store->writer.sql.db, NULL);
	store->holds_readers = false;
	pthread_cond_broadcast(&store->readers_released);
}

static void *write_until_stopped(void *argument)
{
	struct series_store *store = argument;
	struct upkeep *upkeep = &store->upkeep;

	while (thread_sleep_until(&store->thread, upkeep_is_busy(upkeep) ? 0 : upkeep->next_sweep_ns)) {
		uint64_t next_ns = clock_ns(CLOCK_MONOTONIC) + BUSY_COMMIT_INTERVAL_NS;
		struct timespec next = { next_ns / NS_PER_SEC, next_ns % NS_PER_SEC };
		struct request *requests = take_requests(store);
		bool busy = requests && commit(store, requests) > 1;

		if (upkeep_step(upkeep, &store->writer) < 0)
			log_line("the upkeep of the profile store failed, and will be tried again: %s",
				 store->error.text);
		release_readers(store);
		if (busy)
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	return NULL;
}

/* A file can only be told to give space back while it is rebuilt, which costs nothing when it is new. */
static int set_up_file(struct sql *sql)
{
	int64_t vacuums = 0;
	int result = sql_numbers(sql, "PRAGMA auto_vacuum", NULL, &vacuums);

	if (result >= 0 && !vacuums)
		result = database_execute(sql->db, "PRAGMA auto_vacuum = INCREMENTAL; VACUUM", sql->error);
	if (result < 0)
		return result;
	return database_execute(sql->db, "PRAGMA cache_size = -8192; PRAGMA journal_size_limit = 6291456",
				sql->error);
}

int series_store_open(const char *directory, struct series_store **ret, struct error *error)
{
	auto_release(series_store_closep) struct series_store *store = calloc(1, sizeof(*store));

	if (!store)
		return error_set(error, -ENOMEM, "out of memory");
	store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	store->readers_released = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	store->last = &store->first;
	sem_init(&store->lanes[LANE_HEADS], 0, LISTS_AT_ONCE);
	sem_init(&store->lanes[LANE_SAMPLES], 0, MERGES_AT_ONCE);
	sem_init(&store->lanes[LANE_LARGE_RESULTS], 0, 1);
	store->directory = strdup(directory);
	if (!store->directory)
		return error_set(error, -ENOMEM, "out of memory");

	int result = sql_open(&store->writer.sql, directory, error) ?: set_up_file(&store->writer.sql);

	if (result < 0)
		return result;
	store->writer.sql.error = &store->error;
	sqlite3_wal_hook(store->writer.sql.db, after_commit, store);
	result = thread_start(&store->thread, write_until_stopped, store, error);
	if (result == 0)
		*ret = take_pointer(store);
	return result;
}

void series_store_close(struct series_store *store)
{
	if (!store)
		return;
	thread_stop(&store->thread);
	writer_close_all(&store->writer);
	sql_close(&store->writer.sql);
	vec_free(&store->upkeep.chores);
	free(store->directory);
	free(store);
}

const char *series_store_directory(const struct series_store *store)
{
	return store->directory;
}

struct series_counts series_store_counts(struct series_store *store)
{
	with_lock(&store->lock);

	return store->counts;
}

int series_store_add(struct series_store *store, const char *tenant, struct upload *uploads, size_t count,
		     struct error *error)
{
	struct request request = { .tenant = tenant, .uploads = uploads, .count = count, .error = error };

	if (count == 0)
		return 0;
	sem_init(&request.done, 0, 0);
	pthread_mutex_lock(&store->lock);
	if (!store->first)
		thread_wake(&store->thread);
	*store->last = &request;
	store->last = &request.next;
	pthread_mutex_unlock(&store->lock);
	TEMP_FAILURE_RETRY(sem_wait(&request.done));
	sem_destroy(&request.done);
	return request.result;
}

void series_store_enter(struct series_store *store, enum series_lane lane)
{
	TEMP_FAILURE_RETRY(sem_wait(&store->lanes[lane]));
	if (lane == LANE_LARGE_RESULTS)
		return;

	with_lock(&store->lock);

	while (store->holds_readers)
		pthread_cond_wait(&store->readers_released, &store->lock);
	store->reader_count++;
}

void series_store_leave(struct series_store *store, enum series_lane lane)
{
	with_lock(&store->lock);

	store->reader_count -= lane != LANE_LARGE_RESULTS;
	if (store->holds_readers)
		thread_wake(&store->thread);
	sem_post(&store->lanes[lane]);
}
