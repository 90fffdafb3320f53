#include "witness/series/record.h"

enum {
	HAS_SPAN = 1,
	HAS_TRACE = 2,
};

static void write_group(const struct record_group *group, struct packer *out)
{
	bool has_trace = group->link.trace[0] || group->link.trace[1];

	pack_number(out, group->series);
	pack_number(out, group->sample_count);
	pack_number(out, (group->link.span ? HAS_SPAN : 0) | (has_trace ? HAS_TRACE : 0));
	if (group->link.span)
		pack_raw(out, &group->link.span, sizeof(group->link.span));
	if (has_trace)
		pack_raw(out, group->link.trace, sizeof(group->link.trace));
}

void record_write_head(const struct records *records, const struct record *record, struct packer *out)
{
	pack_raw(out, &record->id.digest, sizeof(record->id.digest));
	pack_number(out, record->id.time_ms);
	pack_number(out, record->duration_ns);
	pack_number(out, record->period);
	pack_number(out, record->body_size);
	pack_number(out, record->group_count);
	for (size_t group = record->first_group; group < record->first_group + record->group_count; group++) {
		write_group(&records->groups.items[group], out);
		for (size_t type = 0; type < records->type_count; type++)
			pack_number(out, records->totals.items[group * records->type_count + type]);
	}
}

static int read_group(struct records *records, struct record *record, struct reader *in)
{
	struct record_group group = {};

	group.series = reader_varint(in);
	group.sample_count = reader_varint(in);

	uint64_t flags = reader_varint(in);

	if (flags & HAS_SPAN)
		group.link.span = reader_u64(in);
	for (size_t i = 0; flags & HAS_TRACE && i < ARRAY_SIZE(group.link.trace); i++)
		group.link.trace[i] = reader_u64(in);
	if (vec_push(&records->groups, group) < 0 || vec_reserve(&records->totals, records->type_count) < 0)
		return -ENOMEM;
	for (size_t type = 0; type < records->type_count; type++)
		records->totals.items[records->totals.count++] = reader_varint(in) & INT64_MAX;
	record->sample_count += group.sample_count;
	return 0;
}

int records_read(struct records *records, struct reader heads)
{
	size_t body_offset = 0;

	records->all.count = records->groups.count = records->totals.count = 0;
	while (reader_left(&heads)) {
		struct record record = { .first_group = records->groups.count, .body_offset = body_offset };

		record.id.digest = reader_u64(&heads);
		record.id.time_ms = reader_varint(&heads);
		record.duration_ns = reader_varint(&heads);
		record.period = reader_varint(&heads);
		record.body_size = reader_varint(&heads);
		record.group_count = reader_varint(&heads);
		for (size_t i = 0; i < record.group_count && !heads.failed; i++)
			if (read_group(records, &record, &heads) < 0)
				return -ENOMEM;
		if (vec_push(&records->all, record) < 0)
			return -ENOMEM;
		body_offset += record.body_size;
	}
	return heads.failed ? -EUCLEAN : 0;
}

void records_free(struct records *records)
{
	vec_free(&records->all);
	vec_free(&records->groups);
	vec_free(&records->totals);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	return b ? common_divisor(b, a % b) : a;
}

/* Time is most often a count of samples times the period, and is then stored as that count. */
static void write_values(const struct record_samples *samples, size_t type, size_t type_count,
			 struct packer *out)
{
	uint64_t divisor = 0;

	for (size_t i = type; i < samples->values.count && divisor != 1; i += type_count)
		divisor = common_divisor(samples->values.items[i], divisor);
	pack_number(out, divisor);
	for (size_t i = type; i < samples->values.count && divisor; i += type_count)
		pack_number(out, samples->values.items[i] / divisor);
}

void record_write_body(const struct record_samples *samples, size_t type_count, struct packer *out)
{
	auto_packer struct packer column = {};
	uint32_t previous = 0;

	pack_number(out, samples->stacks.count);
	vec_for_each(stack, &samples->stacks) {
		/* A stack that is not above the last starts a group: it is written whole, after a zero. */
		if (*stack <= previous)
			pack_number(&column, previous = 0);
		pack_number(&column, *stack - previous);
		previous = *stack;
	}
	pack_part(out, &column);
	for (size_t type = 0; type < type_count; type++) {
		column.bytes.count = 0;
		write_values(samples, type, type_count, &column);
		pack_part(out, &column);
	}
}

/* The stacks are column 0. Each takes a byte or more, which bounds the count. */
static struct reader find_column(struct reader body, size_t index, size_t *ret_count)
{
	size_t count = reader_varint(&body);
	struct reader column = unpack_part(&body);

	*ret_count = MIN(count, reader_left(&column));
	while (index-- > 0)
		column = unpack_part(&body);
	return column;
}

int record_read_stacks(struct reader body, size_t stack_count, struct record_samples *ret)
{
	size_t count;
	struct reader in = find_column(body, 0, &count);
	uint64_t stack = 0;

	ret->stacks.count = 0;
	if (vec_reserve(&ret->stacks, count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		uint64_t step = reader_varint(&in);

		stack = step ? stack + step : reader_varint(&in);
		if (stack >= stack_count)
			return -EUCLEAN;
		ret->stacks.items[i] = stack;
	}
	ret->stacks.count = count;
	return reader_at_end(&in) ? 0 : -EUCLEAN;
}

int record_read_values(struct reader body, size_t type, struct record_samples *ret)
{
	size_t count;
	struct reader in = find_column(body, 1 + type, &count);
	uint64_t divisor = reader_varint(&in);

	ret->values.count = 0;
	if (vec_reserve(&ret->values, count) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		ret->values.items[i] = divisor ? reader_varint(&in) * divisor & INT64_MAX : 0;
	ret->values.count = count;
	return reader_at_end(&in) ? 0 : -EUCLEAN;
}

struct reader record_body(const struct record *record, struct reader bodies)
{
	reader_take(&bodies, record->body_offset);
	return unpack_bytes(&bodies, record->body_size);
}

void record_samples_free(struct record_samples *samples)
{
	vec_free(&samples->stacks);
	vec_free(&samples->values);
}
