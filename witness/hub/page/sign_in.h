/* A browser trades a token for a cookie, which no script can read and which stands for that token. */
#pragma once

#include "witness/hub/route.h"

/* NULL when the call has none, or brings a token in our own header. */
const char *sign_in_cookie(const struct call *call);

/* Refuses a call that another site has made a signed-in browser send. */
int sign_in_check_site(const struct call *call, struct error *error);
