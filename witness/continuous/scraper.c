#include "witness/continuous/scraper.h"

#include "common/pprof.h"
#include "witness/continuous/delta.h"
#include "witness/export/remote.h"
#include "witness/formats/samples.h"
#include "witness/log.h"

#define REPLY_SIZE_MAX (16 * MIB)
#define PATIENCE_SEC 30
/* In the heap's page, these come before as many of what is in use. */
#define CUMULATIVE_TYPES 2

static const struct page {
	const char *path, *name;
	const char *gained_axis; /* for its cumulative types */
	const char *axis;	 /* for the rest */
} pages[GO_PAGE_COUNT] = {
	[GO_PAGE_HEAP] = { "/debug/pprof/heap", "memory", "alloc", "inuse" },
	[GO_PAGE_GOROUTINE] = { "/debug/pprof/goroutine", "goroutine", NULL, "goroutine" },
	[GO_PAGE_MUTEX] = { "/debug/pprof/mutex", "mutex", "mutex" },
	[GO_PAGE_BLOCK] = { "/debug/pprof/block", "block", "block" },
	[GO_PAGE_CPU] = { "/debug/pprof/profile", "process_cpu", NULL, "cpu" },
};

struct scraper {
	struct thread thread;
	struct outlet *outlet;
	struct remote *remote;
	struct pacing pacing;
	json_t *labels;
	uint32_t wanted_pages, failing_pages;
	struct profile *earlier[GO_PAGE_COUNT];
};

static int fetch(struct scraper *scraper, enum go_page page, struct profile **ret, struct error *error)
{
	uint32_t seconds = page == GO_PAGE_CPU ? MAX(scraper->pacing.window_ms / 1000, 1) : 0;
	auto_reply struct remote_reply reply = {};
	char query[32];
	struct remote_call call = { pages[page].path, seconds ? query : NULL,
				    .reply_size_max = REPLY_SIZE_MAX, .timeout_sec = seconds + PATIENCE_SEC,
				    .stop_fd = scraper->thread.stop_fd };

	snprintf(query, sizeof(query), "seconds=%u", seconds);

	int result = remote_call(scraper->remote, &call, &reply, error)
			     ?: remote_require_success(scraper->remote, &reply, error);

	if (result == 0 && (result = pprof_decode(reply.body.items, reply.body.count, ret, error)) < 0)
		return error_set(error, result, "what it sent is not pprof: %s", error->text);
	return result;
}

static int publish(struct scraper *scraper, const char *name, const char *axis, const struct profile *profile)
{
	auto_buffer struct buffer pprof = {};
	int result = pprof_encode(profile, &pprof);

	if (result == 0)
		outlet_publish(scraper->outlet, scraper->labels, name, axis, &pprof);
	return result;
}

static int publish_gain(struct scraper *scraper, enum go_page page, const struct profile *profile)
{
	auto_profile struct profile *gain = NULL;
	int result = scraper->earlier[page]
			     ? delta_between(scraper->earlier[page], profile, CUMULATIVE_TYPES, &gain)
			     : -ESTALE;

	/* A first reading only starts the count. */
	if (result == -ESTALE)
		return 0;
	return result ?: publish(scraper, pages[page].name, pages[page].gained_axis, gain);
}

static int publish_rest(struct scraper *scraper, enum go_page page, const struct profile *profile,
			size_t first_type)
{
	auto_profile struct profile *rest = NULL;

	return samples_new_like(profile, first_type, profile->type_count - first_type, &rest) ?:
		samples_copy(rest, profile, &(struct copying){ first_type }) ?: publish(scraper, pages[page].name, pages[page].axis, rest);
}

static int scrape(struct scraper *scraper, enum go_page page, struct error *error)
{
	auto_profile struct profile *profile = NULL;
	size_t cumulative = pages[page].gained_axis ? CUMULATIVE_TYPES : 0;
	int result = fetch(scraper, page, &profile, error);

	if (result != 0)
		return result;
	if (profile->type_count < cumulative + (pages[page].axis != NULL))
		return error_set(error, -EBADMSG, "what it sent lacks the sample types of that profile");
	profile->time_ns = profile->time_ns ?: (int64_t)clock_ns(CLOCK_REALTIME);
	/* A program that keeps no such records serves an empty profile, which is not a zero. */
	if (cumulative && profile_sample_count(profile))
		result = publish_gain(scraper, page, profile);
	if (result == 0 && pages[page].axis && (!cumulative || profile_sample_count(profile)))
		result = publish_rest(scraper, page, profile, cumulative);
	if (cumulative) {
		profile_free(scraper->earlier[page]);
		scraper->earlier[page] = take_pointer(profile);
	}
	return result < 0 ? profile_explain(result, error) : 0;
}

/* Only a change between working and failing is logged. */
static void scrape_all(struct scraper *scraper)
{
	const char *service = label_value(scraper->labels, "service_name");
	uint32_t was_failing = scraper->failing_pages;
	struct error error;

	scraper->failing_pages = 0;
	for (int page = 0; page < GO_PAGE_COUNT; page++) {
		if (!(scraper->wanted_pages >> page & 1))
			continue;

		int result = scrape(scraper, page, &error);

		if (result == -ECANCELED)
			return;
		metrics_add(&scraper->outlet->metrics, METRIC_SCRAPES, 1, service, go_page_names[page],
			    result < 0 ? "failed" : "done");
		if (result < 0 && !((was_failing >> page & 1) || scraper->failing_pages))
			log_line("cannot scrape %s of %s: %s; trying again each window", pages[page].path,
				 service, error.text);
		scraper->failing_pages |= (result < 0) << page;
	}
	if (was_failing && !scraper->failing_pages)
		log_line("scraping %s works again", service);
}

static void forget_readings(struct scraper *scraper)
{
	for (size_t page = 0; page < GO_PAGE_COUNT; page++)
		profile_free(take_pointer(scraper->earlier[page]));
}

static void *run(void *pointer)
{
	struct scraper *scraper = pointer;
	uint64_t due_ns;

	do {
		struct lot lot = lottery_draw(&scraper->pacing.lottery, clock_ns(CLOCK_REALTIME));

		due_ns = clock_ns(CLOCK_MONOTONIC) +
			 (lot.is_chosen ? scraper->pacing.window_ms * NS_PER_MS : lot.lasts_ns);
		if (lot.is_chosen)
			scrape_all(scraper);
		else
			forget_readings(scraper);
	} while (thread_sleep_until(&scraper->thread, due_ns));
	return NULL;
}

DEFINE_RELEASE(struct scraper *, scraper_stop)

int scraper_start(const struct scrape_target *target, const struct pacing *pacing, struct outlet *outlet,
		  struct scraper **ret, struct error *error)
{
	auto_release(scraper_stopp) struct scraper *scraper = malloc(sizeof(*scraper));

	if (!scraper)
		return error_set(error, -ENOMEM, "out of memory");
	*scraper = (struct scraper){ .outlet = outlet, .pacing = *pacing, .wanted_pages = target->pages };
	if (remote_new(target->url, NULL, &scraper->remote, error) < 0)
		return -EINVAL;
	scraper->labels = json_pack("{ssss}", "service_name", target->service_name, "address",
				    strstr(remote_origin(scraper->remote), "//") + 2);
	if (!scraper->labels || (target->labels && json_object_update(scraper->labels, target->labels) < 0))
		return error_set(error, -ENOMEM, "out of memory");

	int result = thread_start(&scraper->thread, run, scraper, error);

	if (result == 0)
		*ret = take_pointer(scraper);
	return result;
}

void scraper_ask_to_stop(struct scraper *scraper)
{
	thread_ask_to_stop(&scraper->thread);
}

void scraper_stop(struct scraper *scraper)
{
	thread_stop(&scraper->thread);
	forget_readings(scraper);
	json_decref(scraper->labels);
	remote_free(scraper->remote);
	free(scraper);
}
