/* The parts of the profile store's C interface that no route uses, and its readers against damage. */
#include "common/json_text.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"
#include "witness/formats/folded.h"
#include "witness/series/query.h"
#include "witness/series/store.h"
#include "witness/series/writer.h"

#define TYPE "work:samples:count::"
#define START_MS INT64_C(1700000000000)
#define MINUTE_MS INT64_C(60000)

struct shop {
	struct scratch scratch;
	struct series_store *store;
	struct series_query query;
	struct error error;
};

static void shop_open(struct shop *shop)
{
	shop->scratch = scratch_enter();
	shop->query = (struct series_query){ "acme", { TYPE }, .start_ms = START_MS };
	ck_assert_msg(series_store_open("data", &shop->store, &shop->error) == 0, "%s", shop->error.text);
}

static void shop_close(struct shop *shop)
{
	series_store_close(shop->store);
	scratch_leave(&shop->scratch);
}

#define auto_shop auto_release(shop_close)
#define auto_upload auto_release(upload_free)

static void prepare(struct upload *upload, const char *service, const char *version, int minute,
		    const char *folded)
{
	auto_labels struct labels labels = {};
	struct profile *profile;
	struct error error;

	ck_assert_int_eq(labels_set(&labels, LABEL_SERVICE, service, &error), 0);
	ck_assert_int_eq(labels_set(&labels, "version", version, &error), 0);
	ck_assert_int_eq(folded_decode(folded, strlen(folded), &profile, &error), 0);
	profile->time_ns = (START_MS + minute * MINUTE_MS) * (int64_t)NS_PER_MS;
	ck_assert_int_eq(
		upload_prepare(upload, "acme", &(struct upload_source){ "work", &labels }, profile, &error),
		0);
}

static void add(struct shop *shop, const char *service, const char *version, int minute, const char *folded)
{
	auto_upload struct upload upload = {};

	prepare(&upload, service, version, minute, folded);
	ck_assert_msg(series_store_add(shop->store, "acme", &upload, 1, &shop->error) == 0, "%s",
		      shop->error.text);
}

/* As "MINUTE=SUM ..." for the largest line. */
static void assert_timeline(struct shop *shop, const char *expected)
{
	auto_release(series_timeline_free) struct series_timeline timeline = {};
	struct error text = { "" };

	ck_assert_int_eq(series_timeline(shop->store, &shop->query, (struct texts){}, MINUTE_MS, &timeline,
					 &shop->error),
			 0);
	vec_for_each(point, &timeline.points)
		error_format(&text, "%s%d=%g ", text.text, (int)((point->time_ms - START_MS) / MINUTE_MS),
			     point->sum);
	ck_assert_str_eq(text.text, expected);
}

START_TEST(a_function_has_a_timeline_in_which_recursion_counts_once)
{
	auto_shop struct shop shop;

	shop_open(&shop);
	add(&shop, "shop", "", 1, "main;walk;walk 5\nmain;walk;hash 3\nmain 2");
	add(&shop, "shop", "", 2, "main;idle 7");
	assert_timeline(&shop, "1=10 2=7 ");
	shop.query.function = "walk";
	assert_timeline(&shop, "1=8 2=0 ");
	shop.query.function_is_leaf = true;
	assert_timeline(&shop, "1=5 2=0 ");
}
END_TEST

START_TEST(a_rollback_is_a_new_spell_and_a_silence_is_not)
{
	static const struct {
		const char *service, *version;
		int minute;
	} uploads[] = { { "shop", "v1", 0 },  { "shop", "v1", 60 }, { "shop", "v2", 62 },
			{ "shop", "v1", 63 }, { "shop", "v2", 66 }, { "shop", "v1", 90 },
			{ "shop", "v2", 70 }, { "cart", "v1", 5 },  { "bare", "", 5 } };
	auto_shop struct shop shop;
	auto_json json_t *spells = NULL;
	struct error text = { "" };
	size_t index;
	json_t *spell;

	shop_open(&shop);
	for (size_t i = 0; i < ARRAY_SIZE(uploads); i++)
		add(&shop, uploads[i].service, uploads[i].version, uploads[i].minute, "main 1");
	ck_assert_int_eq(series_versions(shop.store, &shop.query, "version", &spells, &shop.error), 0);
	json_array_foreach(spells, index, spell) {
		const char *service, *value;
		json_int_t first_ms, last_ms;

		json_unpack(spell, "{ss ss sI sI}", "service", &service, "value", &value, "first_ms",
			    &first_ms, "last_ms", &last_ms);
		error_format(&text, "%s%s %s %d-%d, ", text.text, service, value,
			     (int)((first_ms - START_MS) / MINUTE_MS),
			     (int)((last_ms - START_MS) / MINUTE_MS));
	}
	ck_assert_str_eq(text.text, "shop v1 0-63, cart v1 5-5, shop v2 62-70, shop v1 90-90, ");
}
END_TEST

START_TEST(a_merge_counts_its_uploads_and_refuses_to_overflow)
{
	auto_shop struct shop shop;
	auto_profile struct profile *profile = NULL;
	uint64_t uploads;

	shop_open(&shop);
	add(&shop, "shop", "", 1, "main;a 4611686018427387904");
	add(&shop, "cart", "", 2, "main;a 4611686018427387903");
	ck_assert_int_eq(
		series_merge(shop.store, &shop.query, DETAIL_FUNCTIONS, 10, &profile, &uploads, &shop.error),
		0);
	ck_assert_int_eq(uploads, 2);
	ck_assert_int_eq(profile_sample_count(profile), 1);
	ck_assert_int_eq(profile_values(profile, 0)[0], INT64_MAX);
	add(&shop, "cart", "", 3, "main;b 1");
	ck_assert_int_eq(
		series_merge(shop.store, &shop.query, DETAIL_FUNCTIONS, 10, &profile, NULL, &shop.error),
		-ERANGE);
}
END_TEST

static int add_call(struct call_tree *tree, int parent, unsigned int number)
{
	struct error name;

	error_format(&name, "f%u", number);
	return call_tree_child(
		tree, parent,
		profile_add_named_location(tree->frames, PROFILE_NO_MAPPING, name.text, strlen(name.text)));
}

START_TEST(a_tree_that_grows_too_large_keeps_its_total_and_its_heaviest_names)
{
	auto_call_tree struct call_tree tree = {};

	ck_assert_int_eq(call_tree_start(&tree, DETAIL_NAMES, 1), 0);
	for (unsigned int i = 0; i < 400000; i++) {
		int node = add_call(&tree, add_call(&tree, CALL_TREE_ROOT, i % 1000), 1000 + i / 1000);

		tree.values.items[node] = i == 399999 ? 5000 : i / 1000 >= 200 ? 2 : 1;
	}
	ck_assert_int_eq(call_tree_bound(&tree), 0);

	auto_free int64_t *totals = call_tree_inclusive(&tree);
	size_t count = tree.nodes.count;

	ck_assert_int_lt(count, 200000);
	ck_assert_int_eq(intern_count(&tree.frames->locations), 1000 + 197 + 1);
	ck_assert_int_eq(totals[CALL_TREE_ROOT], 600000 + 4998);
	ck_assert_int_eq(tree.values.items[add_call(&tree, add_call(&tree, CALL_TREE_ROOT, 999), 1399)],
			 5000);
	ck_assert_int_eq(tree.nodes.count, count);
}
END_TEST

START_TEST(the_largest_dictionaries_go_when_memory_is_short)
{
	struct writer writer = {};

	for (int64_t id = 1; id <= 40; id++) {
		struct partition partition = { .id = id };

		while (partition.dictionary.ids.slot_count < (id <= 20 ? 256 * KIB : KIB))
			ck_assert_int_eq(id_table_grow(&partition.dictionary.ids), 0);
		ck_assert_int_eq(vec_push(&writer.open, partition), 0);
	}
	writer_trim(&writer);
	ck_assert_int_eq(writer.open.count, 40);
	ck_assert_int_eq(id_table_grow(&writer_find(&writer, 7)->dictionary.ids), 0);
	ck_assert_int_eq(id_table_grow(&writer_find(&writer, 7)->dictionary.ids), 0);
	writer_trim(&writer);
	ck_assert_int_eq(writer.open.count, 39);
	ck_assert_ptr_null(writer_find(&writer, 7));
	writer_close_all(&writer);
}
END_TEST

static int read_back(const struct upload_bytes *bytes)
{
	auto_release(symbols_free) struct symbols symbols = {};
	auto_release(records_free) struct records records = { .type_count = 1 };
	auto_release(record_samples_free) struct record_samples samples = {};
	int result = symbol_sections_read(&symbols.sections, packer_reader(&bytes->symbols))
			     ?: symbols_index(&symbols);

	result = result ?: records_read(&records, packer_reader(&bytes->head));
	if (result < 0 || !records.all.count)
		return result ?: -EUCLEAN;

	struct reader body = record_body(records.all.items, packer_reader(&bytes->body));

	return record_read_stacks(body, symbols.nodes.count, &samples)
		       ?: record_read_values(body, 0, &samples);
}

START_TEST(a_block_that_is_cut_is_refused_and_one_that_is_changed_is_survived)
{
	auto_upload struct upload upload = {};
	auto_release(upload_bytes_free) struct upload_bytes bytes = {};
	struct buffer *parts[] = { &bytes.head.bytes, &bytes.symbols.bytes, &bytes.body.bytes };
	struct dictionary dictionary = {};

	prepare(&upload, "shop", "v1", 0, "main;a;b 300\nmain;a 2\nother 1");
	ck_assert_int_eq(upload_encode(&upload, (int64_t[]){ 1 }, &dictionary, &bytes), 0);
	id_table_free(&dictionary.ids);
	ck_assert_int_eq(read_back(&bytes), 0);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (size_t size = parts[i]->count, at = 0; at < size; at++) {
			parts[i]->count = at;
			ck_assert_int_eq(read_back(&bytes), -EUCLEAN);
			parts[i]->count = size;
			for (int step = 0; step < 8; step++) {
				parts[i]->items[at] += 32;

				int result = read_back(&bytes);

				ck_assert(result == 0 || result == -EUCLEAN);
			}
		}
	}
}
END_TEST

UNIT_TESTS("series", a_function_has_a_timeline_in_which_recursion_counts_once,
	   a_rollback_is_a_new_spell_and_a_silence_is_not, a_merge_counts_its_uploads_and_refuses_to_overflow,
	   a_tree_that_grows_too_large_keeps_its_total_and_its_heaviest_names,
	   the_largest_dictionaries_go_when_memory_is_short,
	   a_block_that_is_cut_is_refused_and_one_that_is_changed_is_survived)
