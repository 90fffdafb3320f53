#include "witness/diff/inquest.h"

void inquest_count(const struct inquest *inquest, struct selection *selection)
{
	tally_clear(&selection->tally, inquest->table);
	vec_for_each(stack, &inquest->table->stacks)
		if (selection->marks[inquest_id(inquest, stack)])
			tally_add(&selection->tally, inquest->table, stack, 1);
}

struct shift inquest_measure(const struct inquest *inquest, const struct tally *part,
			     const struct tally *whole, const struct noise *noise)
{
	struct shift pooled = shift_measure(inquest->table, part, whole, noise, ALL_HEADS);

	if (inquest->first_head + 1 == inquest->table->run_count)
		return pooled;

	struct shift first = shift_measure(inquest->table, part, whole, noise, inquest->first_head);

	return fabs(first.z) > fabs(pooled.z) ? first : pooled;
}

double inquest_scale_outside(const struct inquest *inquest, const struct tally *part)
{
	const struct table *table = inquest->table;
	double base = tally_share(&inquest->open.tally, table, BASE) - tally_share(part, table, BASE);
	double head = tally_share(&inquest->open.tally, table, HEAD) - tally_share(part, table, HEAD);

	return MIN(base * table->samples[BASE], head * table->samples[HEAD]) < 1 ? 1 : head / base;
}

static double excess(const struct table *table, const struct tally *tally, double scale)
{
	return tally_share(tally, table, HEAD) - scale * tally_share(tally, table, BASE);
}

struct remainder inquest_widen(struct inquest *inquest)
{
	const struct table *table = inquest->table;
	struct selection *wider = &inquest->wider;

	for (size_t i = 0; i < table->stacks.count; i++)
		wider->marks[i] = inquest->members.marks[i] || (wider->marks[i] && inquest->open.marks[i]);
	inquest_count(inquest, wider);

	double scale = inquest_scale_outside(inquest, &wider->tally),
	       net = excess(table, &wider->tally, scale);
	double sign = copysign(1, inquest_change(inquest, &inquest->members.tally));
	struct shift shift = inquest_measure(inquest, &wider->tally, &inquest->open.tally, &inquest->noise);

	return (struct remainder){ sign * net, net / excess(table, &inquest->members.tally, scale),
				   sign * shift.z };
}

void inquest_adopt_wider(struct inquest *inquest)
{
	memcpy(inquest->members.marks, inquest->wider.marks, inquest->table->stacks.count * sizeof(bool));
	inquest_count(inquest, &inquest->members);
}
