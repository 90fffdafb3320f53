#include "witness/series/id_table.h"

#define FIRST_SLOT_COUNT 64

uint64_t id_table_secret;

__attribute__((constructor)) static void choose_secret(void)
{
	arc4random_buf(&id_table_secret, sizeof(id_table_secret));
	id_table_secret |= 1;
}

int id_table_grow(struct id_table *table)
{
	struct id_table grown = { .count = table->count,
				  .slot_count = MAX(table->slot_count * 2, FIRST_SLOT_COUNT) };

	if (table->count >= ID_TABLE_COUNT_MAX)
		return -E2BIG;
	grown.slots = calloc(grown.slot_count, sizeof(*grown.slots));
	if (!grown.slots)
		return -ENOMEM;
	for (size_t i = 0; i < table->slot_count; i++)
		if (table->slots[i].id_plus_one)
			*id_table_slot(&grown, table->slots[i].key) = table->slots[i];
	free(table->slots);
	*table = grown;
	return 0;
}

void id_table_free(struct id_table *table)
{
	free(table->slots);
	*table = (struct id_table){};
}
