#include "witness/formats/moment.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define SECONDS_MAX 9e9 /* nanoseconds end in 2262 */

static bool take(const char **at, const char *word)
{
	*at += strspn(*at, " ");
	if (strncasecmp(*at, word, strlen(word)) != 0)
		return false;
	*at += strlen(word);
	return true;
}

static bool is_end(const char *at)
{
	return !at[strspn(at, " \r\n")];
}

static bool join(int64_t seconds, int64_t fraction_ns, int64_t *ret_ns)
{
	if (seconds < 0 || seconds > (int64_t)SECONDS_MAX)
		return false;
	*ret_ns = seconds * (int64_t)NS_PER_SEC + fraction_ns;
	return true;
}

static int64_t take_fraction_ns(const char **at)
{
	int64_t ns = 0, scale = NS_PER_SEC;

	if (**at != '.')
		return 0;
	for (++*at; isdigit((unsigned char)**at); ++*at)
		ns += (**at - '0') * (scale /= 10);
	return ns;
}

static bool parse_unix(const char *text, int64_t *ret_ns)
{
	size_t digits = strspn(text, DIGITS);
	uint64_t per_sec = digits == 13 ? 1000 : digits == 16 ? 1000000 : digits == 19 ? NS_PER_SEC : 1;
	uint64_t number = strtoull(text, NULL, 10);
	const char *at = text + digits;
	int64_t fraction_ns = take_fraction_ns(&at) / per_sec + number % per_sec * (NS_PER_SEC / per_sec);

	return digits && is_end(at) && join(number / per_sec, fraction_ns, ret_ns);
}

static double take_unit_sec(const char **at)
{
	static const struct {
		const char *name;
		double seconds;
	} units[] = { { "seconds", 1 },	 { "secs", 1 },	  { "minutes", 60 }, { "mins", 60 },
		      { "hours", 3600 }, { "hrs", 3600 }, { "days", 86400 }, { "weeks", 604800 } };
	size_t length = 0;

	for (*at += strspn(*at, " "); isalpha((unsigned char)(*at)[length]);)
		length++;
	for (size_t i = 0; length && i < ARRAY_SIZE(units); i++) {
		/* Grafana's M is a month. */
		if (strncmp(*at, units[i].name, length) == 0) {
			*at += length;
			return units[i].seconds;
		}
	}
	return 0;
}

/* "now", "now-1h30m", "-2h", "2h" or "2 hours ago". */
static bool parse_relative(const char *at, int64_t now_ns, int64_t *ret_ns)
{
	bool has_now = take(&at, "now"), has_minus = take(&at, "-"), has_span = false;
	double seconds = 0;

	for (; take(&at, "") && isdigit((unsigned char)*at); has_span = true) {
		double number = (double)strtoull(at, (char **)&at, 10);

		number += (double)take_fraction_ns(&at) / NS_PER_SEC;

		double unit_sec = take_unit_sec(&at);

		if (unit_sec == 0)
			return false;
		seconds += number * unit_sec;
	}
	if (has_span)
		take(&at, "ago");
	if (!is_end(at) || (has_span ? has_now && !has_minus : !has_now || has_minus) ||
	    seconds * NS_PER_SEC > (double)now_ns)
		return false;
	*ret_ns = now_ns - (int64_t)(seconds * NS_PER_SEC);
	return true;
}

static bool take_format(const char **at, const char *format, struct tm *time)
{
	struct tm read = *time;
	const char *end = strptime(*at, format, &read);

	if (end) {
		*at = end;
		*time = read;
	}
	return end;
}

static bool take_date(const char **at, struct tm *time)
{
	if (take(at, "yesterday")) {
		time->tm_mday--;
		timegm(time);
		return true;
	}
	return take(at, "today") || (strspn(*at, DIGITS) == 8 && take_format(at, "%Y%m%d", time)) ||
	       (strspn(*at, DIGITS) == 4 &&
		(take_format(at, "%Y-%m-%d", time) || take_format(at, "%Y/%m/%d", time)));
}

static time_t seconds_of(struct tm time, const struct tm *zone)
{
	time.tm_isdst = -1;
	return zone ? timegm(&time) - zone->tm_gmtoff : mktime(&time);
}

static bool parse_calendar(const char *at, int64_t now_ns, int64_t *ret_ns)
{
	time_t now = now_ns / NS_PER_SEC;
	struct tm time, zone = {};

	localtime_r(&now, &time);
	time.tm_hour = time.tm_min = time.tm_sec = 0;

	bool has_date = take_date(&at, &time);

	take(&at, has_date ? "T" : "");

	bool has_time = take_format(&at, "%H:%M:%S", &time) || take_format(&at, "%H:%M", &time);
	int64_t fraction_ns = has_time ? take_fraction_ns(&at) : 0;
	bool has_zone = take(&at, "UTC") || take_format(&at, "%z", &zone);
	struct tm normal = time;

	timegm(&normal);
	if ((!has_date && !has_time) || !is_end(at) || normal.tm_mon != time.tm_mon)
		return false;

	/* In another zone, it may be tomorrow already. */
	for (time.tm_mday += !has_date; !has_date && seconds_of(time, has_zone ? &zone : NULL) > now;)
		time.tm_mday--;
	return join(seconds_of(time, has_zone ? &zone : NULL), fraction_ns, ret_ns);
}

bool moment_parse(const char *text, int64_t now_ns, int64_t *ret_ns)
{
	text += strspn(text, " ");
	/* Eight digits are a date if they can be. */
	if (strspn(text, DIGITS) != 8 && parse_unix(text, ret_ns))
		return true;
	return parse_relative(text, now_ns, ret_ns) || parse_calendar(text, now_ns, ret_ns) ||
	       parse_unix(text, ret_ns);
}
