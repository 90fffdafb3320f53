#include "tests/unit/damage.h"

#include "tests/unit/unit.h"
#include "witness/formats/import.h"
#include "witness/formats/report.h"

#define ROUNDS 5000

/* Reads from an allocation of the exact size, so that the sanitizer sees any byte too many. */
static bool is_accepted(const uint8_t *bytes, size_t size)
{
	auto_free void *copy = malloc(size);
	auto_capture struct capture *capture = NULL;
	auto_json json_t *report = NULL;
	struct error error = {};

	if (import_bytes("input", memcpy(copy, bytes, size), size, &capture, &error) < 0) {
		ck_assert_str_ne(error.text, "");
		return false;
	}
	ck_assert_int_eq(report_to_json(capture, NULL, NULL, &report, &error), 0);
	return true;
}

void assert_refuses_every_cut(const struct buffer *file)
{
	ck_assert(is_accepted(file->items, file->count));
	for (size_t size = 1; size < file->count; size++)
		ck_assert_msg(!is_accepted(file->items, size), "accepted when cut at %zu", size);
}

void assert_survives_damage(const struct buffer *file)
{
	auto_free uint8_t *damaged = malloc(file->count);
	unsigned int seed = 1, accepted = 0;

	for (int round = 0; round < ROUNDS; round++) {
		memcpy(damaged, file->items, file->count);
		for (int change = round % 3; change >= 0; change--)
			damaged[rand_r(&seed) % file->count] = rand_r(&seed) % (round % 2 ? 256 : 16);
		accepted += is_accepted(damaged, file->count);
	}
	ck_assert(accepted > 0 && accepted < ROUNDS);
}
