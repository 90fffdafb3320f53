#include "ptop/worker/guest_stack.h"

#include "ptop/runtimes/chain.h"
#include "ptop/runtimes/jit/jit.h"
#include "ptop/worker/weave.h"

struct job {
	struct runtime_sample sample;
	struct guest *guest;
	const struct unwind_code *code;
	struct sites *sites;
	struct unwound *stack;
	struct interpreted_stack *interpreted; /* NULL while frames go straight on the stack */
	struct label_list *labels;
	bool overflowed;
};

static struct job *job_of(struct runtime_sample *sample)
{
	return (struct job *)((char *)sample - offsetof(struct job, sample));
}

static int add_frame(struct runtime_sample *sample, const struct runtime_frame *frame)
{
	struct job *job = job_of(sample);
	struct interpreted_stack *interpreted = job->interpreted;
	int site = sites_add_source(job->sites, &(struct source_site){ job->guest->speaking->runtime->mapping,
								       frame->function, frame->file ?: "",
								       frame->line, frame->start_line });

	if (site < 0)
		return site;
	if ((interpreted ? interpreted->depth : job->stack->depth) == UNWIND_DEPTH_MAX) {
		job->overflowed = true;
	} else if (interpreted) {
		interpreted->frames[interpreted->depth++] =
			(struct interpreted_frame){ site, frame->is_entry, frame->anchor };
		/* A wild pointer ends the chain too. */
		interpreted->is_complete = !equals(frame->function, RUNTIME_UNREADABLE);
	} else {
		job->stack->sites[job->stack->depth++] = site;
	}
	return 0;
}

static int add_label(struct runtime_sample *sample, const char *key, const char *value)
{
	static const struct error note = {
		"there were too many distinct labels, so the window's later samples lack some: the ids first"
	};
	struct label_list *labels = job_of(sample)->labels;
	bool had_dropped = labels->labelling->has_dropped;
	int result = label_list_add(labels, key, value);

	if (labels->labelling->has_dropped != had_dropped)
		sample->process->note(sample->process, &note);
	return result;
}

static bool can_return_to(struct runtime_sample *sample, uint64_t pc)
{
	const struct unwind_code *code = job_of(sample)->code;
	struct rule rule;

	return code->find(code->context, pc, true, &rule) >= 0 && rule.kind != RULE_NOT_CALLED &&
	       rule.kind != RULE_UNKNOWN_CODE;
}

static bool is_anonymous(struct runtime_sample *sample, uint64_t pc)
{
	const struct job *job = job_of(sample);
	struct rule rule;
	int site = job->code->find(job->code->context, pc, false, &rule);

	return site >= 0 && sites_get(job->sites, site)->file == FILE_ANONYMOUS;
}

static uint64_t own_address(const struct job *job, const struct attachment *attachment, uint32_t id)
{
	const struct site *site = sites_get(job->sites, id);
	const struct binary *binary =
		site->file == attachment->region.file ? binaries_get(job->sites->binaries, site->file) : NULL;
	uint64_t address;

	return binary && binary->module && module_address_of(binary->module, site->file_offset, &address) == 0
		       ? address
		       : 0;
}

static int offer_to(struct job *job, struct attachment *attachment, uint32_t site,
		    struct runtime_place *place)
{
	place->own_address = own_address(job, attachment, site);
	job->guest->speaking = attachment;
	return attachment->runtime->step(attachment->attached->state, &job->sample, place);
}

/* A map gets only what no VM's module takes. An interpreter's chain stands for its compiled code too. */
static int offer(void *context, uint32_t site, struct runtime_place *place)
{
	struct job *job = context;
	struct guest *guest = job->guest;
	struct attachment *map = NULL;
	bool has_chain = false;
	int step = RUNTIME_NOT_MINE;

	for (size_t i = 0; step == RUNTIME_NOT_MINE && i < guest->count; i++) {
		struct attachment *attachment = &guest->attachments[i];

		if (!attachment->attached)
			continue;
		if (attachment->runtime == &jit_runtime)
			map = attachment;
		else if (attachment->runtime->step)
			step = offer_to(job, attachment, site, place);
		else
			has_chain |= attachment->attached->recipes[RECIPE_FRAMES].links_max;
	}
	return step == RUNTIME_NOT_MINE && map && !has_chain ? offer_to(job, map, site, place) : step;
}

static enum native_role role_of(const struct job *job, const struct attachment *attachment, size_t index)
{
	const struct runtime *runtime = attachment->runtime;
	uint32_t file = sites_get(job->sites, job->stack->sites[index])->file;

	if (file != attachment->region.file)
		return file == FILE_ANONYMOUS ? NATIVE_INSIDE_LOOP : NATIVE_FOREIGN;
	return runtime->role_of ? runtime->role_of(attachment->attached->state, job->stack->frames[index].pc)
				: NATIVE_HELPER;
}

/* A stripped interpreter's nameless functions would only hide the source line that they work for. */
static int keep_if_named(void *context, uint32_t id)
{
	struct site site = *sites_get(context, id);

	site.needs_name = site.file != FILE_SOURCE;
	return sites_add(context, site);
}

static int decode(struct job *job, struct attachment *attachment, bool chain_was_cut)
{
	struct interpreted_stack interpreted;
	uint8_t roles[UNWIND_DEPTH_MAX];

	interpreted.depth = 0;
	interpreted.is_root = attachment->runtime->starts_at_source;
	job->interpreted = &interpreted;
	job->guest->speaking = attachment;

	int result = attachment->runtime->decode(attachment->attached->state, &job->sample);

	job->interpreted = NULL;
	if (result < 0 || !interpreted.depth)
		return result;
	interpreted.is_complete &= !chain_was_cut && !job->overflowed;
	for (size_t i = 0; i < job->stack->depth; i++)
		roles[i] = role_of(job, attachment, i);
	return weave(job->stack, roles, &interpreted, keep_if_named, job->sites);
}

/* A module sees only what its own recipes copied. */
static struct snapshot snapshot_for(const struct snapshot *snapshot, const struct attached *attached)
{
	struct snapshot own = *snapshot;

	for (int slot = 0; slot < RECIPE_SLOT_COUNT; slot++)
		if (own.chains[slot].link_size != attached->recipes[slot].link_size)
			own.chains[slot] = (struct chain_copy){};
	return own;
}

int guest_stack_unwind(struct guest *guest, const struct snapshot *snapshot, const struct unwind_code *code,
		       struct sites *sites, struct unwound *ret, struct label_list *labels)
{
	struct job job = { { &guest->process, snapshot, add_frame, add_label, can_return_to, is_anonymous },
			   guest,
			   code,
			   sites,
			   ret,
			   .labels = labels };
	int result = unwind(snapshot, &(struct unwind_code){ code->find, code->context, offer, &job }, ret);

	ret->is_complete &= !job.overflowed;
	for (size_t i = 0; result == 0 && i < guest->count; i++) {
		struct attachment *attachment = &guest->attachments[i];

		if (!attachment->attached || !attachment->runtime->decode)
			continue;

		struct snapshot own = snapshot_for(snapshot, attachment->attached);

		job.sample.snapshot = &own;
		result = decode(&job, attachment, chain_trim(&own.chains[RECIPE_FRAMES]));
		job.sample.snapshot = snapshot;
	}
	guest->speaking = NULL;
	return result;
}
