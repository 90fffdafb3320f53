#include "witness/hub/features.h"

const struct feature *const hub_features[] = {
	&status_feature,
	&capture_api_feature,
	&settings_api_feature,
	&agent_api_feature,
	&fleet_feature,
	&courier_feature,
	&profiles_feature,
	&files_feature,
	&sign_in_feature,
	&views_feature,
	&links_feature,
	&alerts_feature,
	NULL,
};
