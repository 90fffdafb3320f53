#include "witness/continuous/delta.h"

#include "witness/formats/samples.h"

int delta_between(const struct profile *earlier, const struct profile *later, size_t type_count,
		  struct profile **ret)
{
	auto_profile struct profile *all = NULL, *changed = NULL;

	if (!samples_are_alike(earlier, later))
		return -ESTALE;

	int result = samples_new_like(later, 0, type_count, &all) ?: samples_copy(all, later, &(struct copying){}) ?:
		samples_copy(all, earlier, &(struct copying){ .subtracts = true });

	if (result < 0)
		return result;
	vec_for_each(value, &all->values)
		if (*value < 0)
			return -ESTALE;
	/* Most stacks have gained nothing, and a second copy sheds them with their locations. */
	result = samples_new_like(all, 0, type_count, &changed)
			 ?: samples_copy(changed, all, &(struct copying){});
	if (result < 0)
		return result;
	changed->time_ns = earlier->time_ns;
	changed->duration_ns = MAX(later->time_ns - earlier->time_ns, 1);
	*ret = take_pointer(changed);
	return 0;
}
