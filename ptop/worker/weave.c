#include "ptop/worker/weave.h"

/* A host is the index of the native frame that runs an interpreted one, or the depth if that was not found.
 */

static size_t host_at(const struct unwound *stack, uint64_t anchor, size_t outermost)
{
	for (size_t host = outermost; host-- > 0;)
		if (host + 1 < stack->depth && anchor >= stack->frames[host].sp &&
		    anchor < stack->frames[host + 1].sp)
			return host;
	return outermost;
}

/* Gives each entry the host that it has by count, and every other frame the depth. */
static void match_entries(const struct unwound *stack, const uint8_t *roles,
			  const struct interpreted_stack *interpreted, uint16_t *hosts)
{
	ptrdiff_t spare = 0;
	size_t host = 0;

	/* A loop that is just starting or ending has no frame, and it is the innermost. */
	for (size_t i = 0; stack->is_complete && interpreted->is_complete && i < stack->depth; i++)
		spare += roles[i] == NATIVE_LOOP;
	for (size_t i = 0; i < interpreted->depth; i++)
		spare -= interpreted->frames[i].is_entry;
	for (size_t i = 0; i < interpreted->depth; i++) {
		hosts[i] = stack->depth;
		if (!interpreted->frames[i].is_entry)
			continue;
		while (host < stack->depth && (roles[host] != NATIVE_LOOP || spare-- > 0))
			host++;
		hosts[i] = host;
		host += host < stack->depth;
	}
}

/* In a whole native stack every frame has a host, so one that was not found is taken to be its callee's. */
static void adopt_strays(const struct unwound *stack, const uint8_t *roles, size_t count, uint16_t *hosts)
{
	size_t host = 0;

	while (host < stack->depth && roles[host] == NATIVE_FOREIGN)
		host++;
	for (size_t i = 0; i < count; i++)
		host = hosts[i] = hosts[i] < stack->depth ? hosts[i] : host;
}

static void find_hosts(const struct unwound *stack, const uint8_t *roles,
		       const struct interpreted_stack *interpreted, uint16_t *hosts)
{
	size_t callers = stack->depth;

	match_entries(stack, roles, interpreted, hosts);
	for (size_t i = interpreted->depth; i-- > 0;) {
		uint64_t anchor = interpreted->frames[i].anchor;

		hosts[i] = callers = anchor ? host_at(stack, anchor, callers) : MIN(hosts[i], callers);
	}
	if (stack->is_complete)
		adopt_strays(stack, roles, interpreted->depth, hosts);
}

struct woven {
	uint32_t sites[2 * UNWIND_DEPTH_MAX];
	size_t depth;
};

int weave(struct unwound *stack, const uint8_t *roles, const struct interpreted_stack *interpreted,
	  int (*keep)(void *context, uint32_t site), void *context)
{
	uint16_t hosts[UNWIND_DEPTH_MAX];
	struct woven woven;
	size_t next = 0, count = interpreted->depth;

	woven.depth = 0;
	find_hosts(stack, roles, interpreted, hosts);
	/* Without the rest of the chain, the native frames above it would seem to be its callers. */
	for (size_t i = 0;
	     i < stack->depth && (next < count || (interpreted->is_complete && !interpreted->is_root)); i++) {
		bool is_host = next < count && hosts[next] == i, is_between = next > 0 && next < count;
		int site = stack->sites[i];

		if (roles[i] == NATIVE_HELPER ? !is_host && !is_between
					      : roles[i] == NATIVE_FOREIGN && next == count)
			site = keep(context, site);
		else if (roles[i] != NATIVE_FOREIGN)
			site = -ENOENT;
		if (site >= 0)
			woven.sites[woven.depth++] = site;
		else if (site != -ENOENT)
			return site;
		while (next < count && hosts[next] == i)
			woven.sites[woven.depth++] = interpreted->frames[next++].site;
	}
	/* Where the native stack is cut, as in a JIT's code, the chain knows the callers. */
	stack->is_complete =
		interpreted->is_complete && (stack->is_complete || next < count || interpreted->is_root);
	while (next < count)
		woven.sites[woven.depth++] = interpreted->frames[next++].site;
	stack->depth = MIN(woven.depth, UNWIND_DEPTH_MAX);
	stack->is_complete &= stack->depth == woven.depth;
	memcpy(stack->sites, woven.sites, stack->depth * sizeof(*stack->sites));
	return 0;
}
