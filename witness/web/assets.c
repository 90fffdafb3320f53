#include "witness/web/assets.h"

#include "common/base.h"

/* Each file's name and then its text, and at the end an empty name. mk/web.mk gives the list. */
__asm__(".pushsection .rodata\n"
	".global web_files\n"
	"web_files:\n"
	".irp file, " WEB_FILES "\n"
	".asciz \"\\file\"\n"
	".incbin \"witness/web/\\file\"\n"
	".byte 0\n"
	".endr\n"
	".byte 0\n"
	".popsection");

extern const char web_files[];

const char *assets_find(const char *name)
{
	for (const char *at = web_files; *at;) {
		const char *text = at + strlen(at) + 1;

		if (equals(at, name))
			return text;
		at = text + strlen(text) + 1;
	}
	return NULL;
}
