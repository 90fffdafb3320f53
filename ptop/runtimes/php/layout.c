#include "ptop/runtimes/php/layout.h"

static const struct php_layout layouts[] = {
	{ 20200930, 488, 144 }, /* 8.0 */
	{ 20210902, 488, 144 }, /* 8.1 */
	{ 20220829, 488, 152 }, /* 8.2 */
	{ 20230831, 488, 144 }, /* 8.3 */
	{ 20240924, 488, 168 }, /* 8.4 */
	{ 20250925, 512, 168 }, /* 8.5 */
};

const struct php_layout *php_layout_find(uint32_t api)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		if (layouts[i].api == api)
			return &layouts[i];
	return NULL;
}
