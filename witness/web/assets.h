/* The files of this folder, as strings in the program. */
#pragma once

extern const char web_style[];

/* Modules that draw profiles and verdicts in any page, each after those it imports, and then NULL. */
extern const char *const web_renderer[];

extern const char web_page_module[];
