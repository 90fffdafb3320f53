/* The files of this folder, as strings in the program. */
#pragma once

/* `name` is like "hub/app.js". NULL when there is no such file. */
const char *assets_find(const char *name);
