#include "witness/series/writer.h"

#include "witness/series/query.h"
#include "witness/series/settings.h"

/* These bound what a query holds in memory, and keep a table from doubling just before it is dropped. */
#define PARTITION_ROWS (360 * KIB)
#define PARTITION_SYMBOL_BYTES (16 * MIB)
#define PARTITION_UPLOADS 32768
#define PARTITION_OVERHEAD (8 * KIB)

/* Where an upload goes. Partitions move while others are opened, so this is an index. */
struct placing {
	size_t partition;
	struct known_series *series;
};

void writer_close(struct writer *writer, struct partition *partition)
{
	vec_free(&partition->stream_key);
	id_table_free(&partition->dictionary.ids);
	id_table_free(&partition->series_rows);
	vec_free(&partition->series);
	*partition = writer->open.items[--writer->open.count];
}

void writer_close_all(struct writer *writer)
{
	while (writer->open.count)
		writer_close(writer, writer->open.items);
	vec_free(&writer->open);
}

struct partition *writer_find(struct writer *writer, int64_t id)
{
	vec_for_each(partition, &writer->open)
		if (partition->id == id)
			return partition;
	return NULL;
}

static size_t memory_of(const struct partition *partition)
{
	return PARTITION_OVERHEAD + partition->series.capacity * sizeof(struct known_series) +
	       (partition->dictionary.ids.slot_count + partition->series_rows.slot_count) *
		       sizeof(struct id_slot);
}

static bool is_full(const struct partition *partition)
{
	return partition->dictionary.ids.count >= PARTITION_ROWS || partition->uploads >= PARTITION_UPLOADS ||
	       partition->symbol_bytes >= PARTITION_SYMBOL_BYTES;
}

/* Services upload in turn, so the one that has waited longest is the next to come: closing it is worst. */
void writer_trim(struct writer *writer)
{
	for (size_t i = writer->open.count; i-- > 0;)
		if (is_full(&writer->open.items[i]))
			writer_close(writer, &writer->open.items[i]);
	while (writer->open.count) {
		struct partition *largest = writer->open.items;
		size_t memory = 0;

		vec_for_each(partition, &writer->open) {
			memory += memory_of(partition);
			largest = memory_of(partition) > memory_of(largest) ? partition : largest;
		}
		if (memory <= WRITER_MEMORY_MAX)
			break;
		writer_close(writer, largest);
	}
}

static int open_partition(struct writer *writer, const char *tenant, const struct upload *upload,
			  uint64_t hash)
{
	struct sql *sql = &writer->sql;
	struct partition partition = { .stream_hash = hash, .changed_by = writer->request };
	int result = sql_run(sql, "INSERT OR IGNORE INTO tenants (name) VALUES (?1)",
			     SQL_VALUES(SQL_TEXT(tenant)));

	if (result >= 0)
		result = sql_numbers(
			sql,
			"INSERT INTO streams (tenant, service, types) VALUES (?1, ?2, ?3) "
			"ON CONFLICT DO UPDATE SET tenant = tenant RETURNING id",
			SQL_VALUES(SQL_TEXT(tenant), SQL_TEXT(upload->service), SQL_TEXT(upload->types)),
			&partition.stream);
	if (result >= 0)
		result = sql_numbers(
			sql, "INSERT INTO partitions (stream, opened_ms) VALUES (?1, ?2) RETURNING id",
			SQL_VALUES(SQL_INT(partition.stream), SQL_INT(now_ms())), &partition.id);
	if (result < 0)
		return result;
	if (vec_reserve(&writer->open, 1) < 0 ||
	    buffer_append(&partition.stream_key, upload->stream.items, upload->stream.count) < 0)
		return sql_explain(sql, -ENOMEM);
	writer->open.items[writer->open.count] = partition;
	return writer->open.count++;
}

static int find_partition(struct writer *writer, const char *tenant, const struct upload *upload)
{
	const struct buffer *key = &upload->stream;
	uint64_t hash = upload_digest(id_table_secret, key->items, key->count);

	vec_for_each(partition, &writer->open)
		if (partition->stream_hash == hash && partition->stream_key.count == key->count &&
		    memcmp(partition->stream_key.items, key->items, key->count) == 0)
			return partition - writer->open.items;
	return open_partition(writer, tenant, upload, hash);
}

static uint64_t series_hash(const struct upload *upload, size_t index)
{
	return upload_digest(id_table_secret, intern_key(&upload->series, index),
			     intern_key_size(&upload->series, index));
}

/* Times are kept in whole slots, so most uploads change no row of `series`. */
static int find_series(struct writer *writer, const struct partition *partition, const struct upload *upload,
		       size_t index, struct known_series *ret)
{
	int64_t slot_ms = upload->head.all.items[0].id.time_ms / SERIES_SLOT_MS * SERIES_SLOT_MS, row[4];
	uint32_t bits = upload->type_bits.items[index];
	int known = id_table_find(&partition->series_rows, series_hash(upload, index));

	if (known >= 0) {
		*ret = partition->series.items[known];
		if (slot_ms >= ret->first_ms && slot_ms <= ret->last_ms && !(bits & ~ret->type_bits))
			return 0;
	}

	struct buffer labels = { (uint8_t *)intern_key(&upload->series, index),
				 intern_key_size(&upload->series, index) + 1 };
	int result = sql_numbers(
		&writer->sql,
		"INSERT INTO series VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET "
		"first_ms = min(first_ms, ?2), last_ms = max(last_ms, ?3), type_bits = type_bits | ?4, "
		"newest_partition = ?5 RETURNING id, first_ms, last_ms, type_bits",
		SQL_VALUES(SQL_INT(partition->stream), SQL_INT(slot_ms),
			   SQL_INT(slot_ms + SERIES_SLOT_MS - 1), SQL_INT(bits), SQL_INT(partition->id),
			   SQL_BLOB(labels)),
		row);

	if (result > 0)
		*ret = (struct known_series){ row[0], row[1], row[2], row[3] };
	return MIN(result, 0);
}

static int place(struct writer *writer, const char *tenant, const struct upload *upload, struct placing *ret)
{
	size_t count = intern_count(&upload->series);
	int result = find_partition(writer, tenant, upload);

	if (result < 0)
		return result;
	ret->partition = result;
	ret->series = calloc(count, sizeof(*ret->series));
	if (!ret->series)
		return error_set(writer->sql.error, -ENOMEM, "out of memory");
	result = 0;
	for (size_t i = 0; result == 0 && i < count; i++)
		result = find_series(writer, &writer->open.items[ret->partition], upload, i, &ret->series[i]);
	return result;
}

static int remember_series(struct partition *partition, const struct upload *upload,
			   const struct known_series *series, int64_t *ret_ids)
{
	for (size_t i = 0; i < intern_count(&upload->series); i++) {
		int row = id_table_add(&partition->series_rows, series_hash(upload, i),
				       partition->series.count);

		if (row < 0 || vec_reserve(&partition->series, 1) < 0)
			return -ENOMEM;
		partition->series.count = MAX(partition->series.count, (size_t)row + 1);
		partition->series.items[row] = series[i];
		ret_ids[i] = series[i].id;
	}
	return 0;
}

static int insert(struct writer *writer, struct upload *upload, const struct placing *placing)
{
	struct sql *sql = &writer->sql;
	struct partition *partition = &writer->open.items[placing->partition];
	struct upload_id id = upload->head.all.items[0].id;
	auto_release(upload_bytes_free) struct upload_bytes bytes = {};
	auto_free int64_t *series_ids = calloc(intern_count(&upload->series), sizeof(*series_ids));
	int result = sql_run(sql, "INSERT OR IGNORE INTO receipts VALUES (?1, ?2, ?3, ?4)",
			     SQL_VALUES(SQL_INT(partition->stream), SQL_INT(id.time_ms), SQL_INT(id.digest),
					SQL_INT(partition->id)));

	if (result < 0 || sqlite3_changes(sql->db) == 0)
		return result;
	partition->changed_by = writer->request;
	result = series_ids ? remember_series(partition, upload, placing->series, series_ids) : -ENOMEM;
	result =
		sql_explain(sql, result ?: upload_encode(upload, series_ids, &partition->dictionary, &bytes));
	result =
		result
			?: sql_run(sql, "INSERT INTO blocks VALUES (?1, 0, ?2, ?2, ?3, ?4, ?5, x'', ?6)",
				   SQL_VALUES(
					   SQL_INT((partition->id << BLOCK_SERIAL_BITS) + partition->uploads),
					   SQL_INT(id.time_ms), SQL_INT(now_ms()), SQL_BLOB(bytes.head.bytes),
					   SQL_BLOB(bytes.symbols.bytes), SQL_BLOB(bytes.body.bytes)));
	partition->uploads++;
	partition->symbol_bytes += bytes.symbols.bytes.count;
	partition->loose_since_ms = partition->loose_uploads++ ? partition->loose_since_ms : now_ms();
	partition->loose_bytes += bytes.head.bytes.count + bytes.symbols.bytes.count + bytes.body.bytes.count;
	return result;
}

static int check_limits(const struct series_usage *before, const struct series_usage *after,
			struct error *error)
{
	if (after->bytes >= after->bytes_max)
		return error_set(error, -EDQUOT,
				 "this tenant's profiles have reached its disk limit of %lld MiB; "
				 "shorten the retention, or raise the limit with 'witness hub profiles set'",
				 (long long)(after->bytes_max / MIB));
	if (after->series > before->series && after->series > after->series_max)
		return error_set(
			error, -EDQUOT,
			"this upload would take the tenant past its limit of %lld series; drop labels "
			"that have many values, or raise the limit with 'witness hub profiles set'",
			(long long)after->series_max);
	return 0;
}

/* Limits are checked before any dictionary changes, so a client that is refused spoils none. */
static int add_all(struct writer *writer, const char *tenant, struct upload *uploads, size_t count,
		   struct placing *placings)
{
	struct series_usage before, after;
	int result = settings_read_usage(&writer->sql, tenant, &before);

	for (size_t i = 0; result == 0 && i < count; i++)
		result = place(writer, tenant, &uploads[i], &placings[i]);
	result = result ?: settings_read_usage(&writer->sql, tenant, &after);
	result = result ?: check_limits(&before, &after, writer->sql.error);
	for (size_t i = 0; result == 0 && i < count; i++)
		result = insert(writer, &uploads[i], &placings[i]);
	return result;
}

int writer_add(struct writer *writer, const char *tenant, struct upload *uploads, size_t count)
{
	auto_free struct placing *placings = calloc(count, sizeof(*placings));

	if (!placings)
		return sql_explain(&writer->sql, -ENOMEM);

	int result = sql_begin_part(&writer->sql);

	if (result < 0)
		return result;
	writer->request++;
	result = add_all(writer, tenant, uploads, count, placings);
	for (size_t i = 0; i < count; i++)
		free(placings[i].series);
	result = sql_end_part(&writer->sql, result);
	if (result == 0)
		return 0;
	for (size_t i = writer->open.count; i-- > 0;)
		if (writer->open.items[i].changed_by == writer->request)
			writer_close(writer, &writer->open.items[i]);
	return result;
}
