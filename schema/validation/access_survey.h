/* Finds the access rules that can apply to an operation's fields, whatever its variables are. */
#ifndef SCHEMA_VALIDATION_ACCESS_SURVEY_H
#define SCHEMA_VALIDATION_ACCESS_SURVEY_H

#include "schema/operation.h"

/* Fills the operation's `access_rules`. Runs under a guard. */
void access_survey(struct operation *operation, struct arena *scratch);

#endif
