#include "tests/unit/unit.h"
#include "witness/formats/moment.h"

/* 2026-03-01 10:00 UTC, which is 12:00 in the zone of these tests. */
#define NOW INT64_C(1772359200)
#define HOUR 3600
#define DAY 86400

static bool parse(const char *text, int64_t *ret_ns)
{
	setenv("TZ", "EET-2", 1);
	tzset();
	return moment_parse(text, NOW * (int64_t)NS_PER_SEC, ret_ns);
}

START_TEST(reads_times_as_people_type_them)
{
	static const struct {
		const char *text;
		int64_t ago_ms;
	} cases[] = {
		{ "now", 0 },
		{ "now-1h", HOUR * 1000 },
		{ " now - 1h30m ", 5400 * 1000 },
		{ "-90s", 90000 },
		{ "1.5h", 5400 * 1000 },
		{ "2 days ago", 2 * DAY * 1000 },
		{ "1w", 7 * DAY * 1000 },
		{ "5 min", 300000 },
		{ "11:30", 1800 * 1000 },
		{ "12:01", (DAY - 60) * 1000 },
		{ "09:00Z", HOUR * 1000 },
		{ "today", 12 * HOUR * 1000 },
		{ "Yesterday 3:00", (DAY + 9 * HOUR) * 1000 },
		{ "2026-02-28", (DAY + 12 * HOUR) * 1000 },
		{ "20260301", 12 * HOUR * 1000 },
		{ "2026/03/01 11:59:30", 30000 },
		{ "2026-03-01T09:59:59.75Z", 250 },
		{ "2026-03-01T04:00:00-05:00", HOUR * 1000 },
		{ "2026-03-01 09:00 UTC", HOUR * 1000 },
		{ "1772359199", 1000 },
		{ "1772359199.5", 500 },
		{ "1772359199900", 100 },
		{ "1772359199900000", 100 },
		{ "1772359199900000000", 100 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t ns = 0;

		ck_assert_msg(parse(cases[i].text, &ns), "'%s' is refused", cases[i].text);
		ck_assert_msg(ns == (NOW * 1000 - cases[i].ago_ms) * (int64_t)NS_PER_MS, "'%s' is %lld",
			      cases[i].text, (long long)ns);
	}
}
END_TEST

START_TEST(refuses_what_is_ambiguous_or_impossible)
{
	static const char *const texts[] = { "",	   "soon",   "01/02/2026",   "2026-02-30",
					     "25:00",	   "now+1h", "now-",	     "now 1h",
					     "1M",	   "5ms",    "3:12pm",	     "100000w",
					     "1969-12-01", "-5",     "177235919990", "9999999999999999999" };
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		ck_assert_msg(!parse(texts[i], &ns), "'%s' is taken", texts[i]);
}
END_TEST

UNIT_TESTS("moment", reads_times_as_people_type_them, refuses_what_is_ambiguous_or_impossible)
