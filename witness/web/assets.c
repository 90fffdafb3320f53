#include "witness/web/assets.h"

#include <stddef.h>

#define EMBED(symbol, file)                           \
	__asm__(".pushsection .rodata\n"              \
		".global " #symbol "\n" #symbol ":\n" \
		".incbin \"witness/web/" file "\"\n"  \
		".byte 0\n"                           \
		".popsection")

EMBED(web_style, "style.css");
EMBED(web_dom, "dom.js");
EMBED(web_format, "format.js");
EMBED(web_profile, "profile.js");
EMBED(web_flame, "flame.js");
EMBED(web_table, "table.js");
EMBED(web_explorer, "explorer.js");
EMBED(web_verdict, "verdict.js");
EMBED(web_page_module, "page.js");

extern const char web_dom[], web_format[], web_profile[], web_flame[], web_table[], web_explorer[],
	web_verdict[];

const char *const web_renderer[] = {
	web_dom, web_format, web_profile, web_flame, web_table, web_explorer, web_verdict, NULL,
};
