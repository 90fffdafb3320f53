#include "ptop/runtimes/python/layout.h"

#define NONE PYTHON_LACKS

/* clang-format off */
static const struct python_layout layouts[] = {
	/*                 interpreter  thread         cframe      frame                    code                              string */
	{  9, false, 16,   32,  8,      8, 176, 24,    NONE, NONE, 24, 32, 104, NONE, NONE, 176, 40, 104, 112, 120, NONE,   48, 72 },
	{ 10, false, 16,   32,  8,      8, 176, 24,    NONE, NONE, 24, 32,  96, NONE, NONE, 176, 40, 104, 112, 120, NONE,   48, 72 },
	{ 11, false, 16,   40, 16,      8, 152, 56,    8, 16,      48, 32,  56,   68, NONE, 184, 72, 112, 128, 136, NONE,   48, 72 },
	{ 12, false, 16,   40, 72,      8, 136, 56,    0, 8,        8,  0,  56,   70, NONE, 192, 68, 112, 128, 136, NONE,   40, 56 },
	{ 13, false, 16,   40, 72,      8, 152, 72,    NONE, NONE,  8,  0,  56,   70, NONE, 200, 68, 112, 128, 136, NONE,   40, 56 },
	{ 13, true,  32,   40, 72,      8, 152, 72,    NONE, NONE,  8,  0,  56,   70, NONE, 216, 84, 128, 144, 152, NONE,   56, 72 },
	{ 14, false, 16,   40, 72,      8, 152, 72,    NONE, NONE,  8,  0,  56,   74, NONE, 208, 68, 112, 128, 136, NONE,   40, 56 },
	{ 14, true,  32,   40, 72,      8, 152, 72,    NONE, NONE,  8,  0,  56,   78,   72, 232, 84, 128, 144, 152,  224,   56, 72 },
};
/* clang-format on */

const struct python_layout *python_layout_find(int minor, bool is_free_threaded)
{
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		if (layouts[i].minor == minor && layouts[i].is_free_threaded == is_free_threaded)
			return &layouts[i];
	return NULL;
}
