#include "ptop/worker/naming.h"

#include <stdio.h>

#include "ptop/channel.h"
#include "ptop/symbols/symbolizer.h"

/*
 * Reading DWARF can cost as much for one new site as for a thousand. So after the first time, a module's gets
 * one part in this many of a core, and new sites go by their symbols until its turn comes.
 */
#define DETAIL_COST_DIVISOR 20000

struct numbered_site {
	struct site site;
	uint32_t id;
};

/* The work on one file's sites. */
struct job {
	struct profile *profile;
	struct names *names;
	uint64_t now_ns;
	uint32_t mapping;
	vec_of(struct numbered_site) sites; /* those that have an address */
	vec_of(uint64_t) addresses;
	vec_of(struct profile_line) lines;
	void (*note)(void *context, const struct error *text);
	void *context;
};

static void job_free(struct job *job)
{
	vec_free(&job->sites);
	vec_free(&job->addresses);
	vec_free(&job->lines);
}

static int compare_sites(const void *first, const void *second)
{
	const struct site *a = first, *b = second;

	return compare_numbers(a->file, b->file) ?: compare_numbers(a->file_offset, b->file_offset);
}

static int add_line(struct job *job, const struct source_frame *frame)
{
	int name = profile_add_string(job->profile, frame->name);
	int system_name = profile_add_string(job->profile, frame->system_name);
	int file = profile_add_string(job->profile, frame->file);

	if (name < 0 || system_name < 0 || file < 0)
		return -ENOMEM;

	int function = profile_add_function(
		job->profile, &(struct profile_function){ name, system_name, file, frame->start_line });

	return function < 0 ? function
			    : vec_push(&job->lines, (struct profile_line){ function, frame->line });
}

static int set_location(struct job *job, const struct numbered_site *site, int location)
{
	job->names->locations.items[site->id] = location;
	return MIN(location, 0);
}

static int on_frames(void *context, size_t index, const struct source_frame *frames, size_t count)
{
	struct job *job = context;
	const struct numbered_site *site = &job->sites.items[index];

	job->lines.count = 0;
	if (site->site.needs_name && count == 1 && frames->is_nameless) {
		job->names->locations.items[site->id] = NO_LOCATION;
		return 0;
	}
	for (size_t i = 0; i < count; i++)
		if (add_line(job, &frames[i]) < 0)
			return -ENOMEM;
	return set_location(job, site,
			    profile_add_location(job->profile, job->mapping, site->site.file_offset,
						 job->lines.items, count));
}

static int name_plainly(struct job *job, const struct numbered_site *site, const char *name)
{
	return set_location(job, site,
			    profile_add_named_location(job->profile, job->mapping, name, strlen(name)));
}

int naming_add_mapping(struct profile *profile, const struct binary *binary)
{
	return profile_add_mapping(profile, basename(binary->path),
				   binary->module ? module_build_id(binary->module) : "");
}

static int symbolize(struct job *job, struct binary *binary, struct error *warning)
{
	bool is_brief = job->now_ns < binary->detail_due_ns;
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	module_skip_dwarf(binary->module, is_brief);

	int result = symbolizer_run(binary->module, job->addresses.items, job->addresses.count, on_frames,
				    job, warning);

	if (!is_brief)
		binary->detail_due_ns =
			job->now_ns + (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * DETAIL_COST_DIVISOR;
	for (size_t i = 0; is_brief && result == 0 && i < job->sites.count; i++)
		result = vec_push(&job->names->brief, job->sites.items[i].id);
	return result;
}

static int name_in_binary(struct job *job, struct binary *binary, const struct numbered_site *sites,
			  size_t count)
{
	const char *problem =
		binary_has_changed(binary) ? "it was overwritten during the capture" : binary->problem;
	struct error warning = { "" };
	char module_name[NAME_MAX + sizeof("[]")];
	int result = naming_add_mapping(job->profile, binary);
	uint64_t address;

	snprintf(module_name, sizeof(module_name), binary->file == FILE_VDSO ? "%s" : "[%s]",
		 basename(binary->path));
	job->mapping = result;
	job->sites.count = job->addresses.count = 0;
	for (size_t i = 0; result >= 0 && i < count; i++) {
		/* The symbolizer wants them in order, which only a damaged file's segments would upset. */
		if (binary->module && !problem &&
		    module_address_of(binary->module, sites[i].site.file_offset, &address) == 0 &&
		    (!job->addresses.count || address >= job->addresses.items[job->addresses.count - 1]))
			result = vec_push(&job->sites, sites[i]) ?: vec_push(&job->addresses, address);
		else
			result = name_plainly(job, &sites[i], module_name);
	}
	if (result >= 0 && job->addresses.count)
		result = symbolize(job, binary, &warning);
	if (problem)
		error_format(&warning, "%s has no function names: %s", basename(binary->path), problem);
	if (warning.text[0])
		job->note(job->context, &warning);
	return MIN(result, 0);
}

static int name_without_binary(struct job *job, const struct sites *all, const struct numbered_site *sites,
			       size_t count)
{
	uint32_t file = sites->site.file;
	int result = file == FILE_KERNEL ? profile_add_mapping(job->profile, MAPPING_KERNEL, "") : 0;

	job->mapping = file == FILE_KERNEL ? (uint32_t)result : PROFILE_NO_MAPPING;
	for (size_t i = 0; result >= 0 && i < count; i++) {
		const char *name =
			file == FILE_KERNEL ? sites_kernel_name(all, sites[i].site.file_offset) : NULL;

		result = name_plainly(job, &sites[i], file == FILE_TRUNCATED ? FRAME_TRUNCATED : name ?: FRAME_UNKNOWN);
	}
	return result;
}

static int name_in_source(struct job *job, const struct sites *all, const struct numbered_site *sites,
			  size_t count)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < count; i++) {
		struct source_site source = sites_source(all, &sites[i].site);
		struct source_frame frame = { source.function, source.function, source.file, source.line,
					      source.start_line };
		int mapping = profile_add_mapping(job->profile, source.mapping, "");

		job->lines.count = 0;
		result = MIN(mapping, 0) ?: add_line(job, &frame) ?:
			set_location(job, &sites[i], profile_add_location(job->profile, mapping, 0, job->lines.items, 1));
	}
	return result;
}

int naming_run(struct names *names, struct sites *sites,
	       void (*note)(void *context, const struct error *text), void *context)
{
	size_t count = intern_count(&sites->all), still_brief = 0;

	if ((!names->profile && profile_new(&names->profile) < 0) ||
	    vec_reserve(&names->locations, count - names->locations.count) < 0)
		return -ENOMEM;

	auto_release(job_free) struct job job = { names->profile, names, clock_ns(CLOCK_MONOTONIC),
						  .note = note, .context = context };
	auto_vec vec_of(struct numbered_site) sorted = {};
	int result = vec_reserve(&sorted, count - names->locations.count + names->brief.count);

	for (size_t i = 0; result == 0 && i < names->brief.count; i++) {
		struct numbered_site site = { *sites_get(sites, names->brief.items[i]),
					      names->brief.items[i] };

		if (job.now_ns < binaries_get(sites->binaries, site.site.file)->detail_due_ns)
			names->brief.items[still_brief++] = site.id;
		else
			result = vec_push(&sorted, site);
	}
	names->brief.count = still_brief;
	for (uint32_t id = names->locations.count; result == 0 && id < count; id++)
		result = vec_push(&sorted, (struct numbered_site){ *sites_get(sites, id), id });
	names->locations.count = count;
	vec_sort(&sorted, compare_sites);
	for (size_t first = 0, end = 0; result >= 0 && first < sorted.count; first = end) {
		uint32_t file = sorted.items[first].site.file;
		struct binary *binary = binaries_get(sites->binaries, file);

		while (end < sorted.count && sorted.items[end].site.file == file)
			end++;
		if (binary)
			result = name_in_binary(&job, binary, sorted.items + first, end - first);
		else if (file == FILE_SOURCE)
			result = name_in_source(&job, sites, sorted.items + first, end - first);
		else
			result = name_without_binary(&job, sites, sorted.items + first, end - first);
	}
	return MIN(result, 0);
}
