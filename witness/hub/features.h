/* Each is defined in the file of its name, and listed in features.c. */
#pragma once

#include "witness/hub/hub.h"

extern const struct feature status_feature;
extern const struct feature capture_api_feature;
extern const struct feature settings_api_feature;
extern const struct feature agent_api_feature;
extern const struct feature fleet_feature;
extern const struct feature courier_feature;
extern const struct feature profiles_feature; /* in profiles/feature.c */

/* In page/. */
extern const struct feature files_feature;
extern const struct feature sign_in_feature;
extern const struct feature views_feature;
extern const struct feature links_feature;
extern const struct feature alerts_feature;
