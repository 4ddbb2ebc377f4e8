/* The files that hold a list of operations. A manifest has either format:
 *
 *     Apollo  {"format": "apollo-persisted-query-manifest", "version": 1,
 *              "operations": [{"id": "...", "body": "...", "clientName": "..."}]}
 *     Relay   {"ID": "BODY", ...}
 *
 * The file that `router compile` writes and `--programs` reads:
 *
 *     {"format": "router-programs", "version": 1,
 *      "compiledFor": {"router": "...", "layout": "...", "supergraph": "SHA-256", "settings": "SHA-256"},
 *      "operations": [{"id": "...", "clientName": "...", "body": "...", "programs": [...]}],
 *      "checksum": "SHA-256"}
 *
 * Every release must open the file of every other. So "format", "version", the checksum's definition, and an
 * operation's "id", "clientName" and "body" never change. The programs are only looked at if the version, the
 * router and the layout are this release's own.
 *
 * The checksum covers the values in "operations" rather than their bytes, so reformatting does no harm.
 *
 * No function here needs a guard. A list that could not be read is only fit to be freed. */
#ifndef ROUTER_FEATURES_PERSISTED_FORMATS_H
#define ROUTER_FEATURES_PERSISTED_FORMATS_H

#include "base/json.h"
#include "router/features/persisted/list.h"

/* Adds its operations to the list, without looking into their bodies. `file` names it in later messages. */
bool manifest_read(struct operation_list *list, struct str text, const char *file, struct diag *diag);

/* For a list that has been compiled. Equal lists give equal bytes. A program that could not be read back is
 * left out, and is then planned when the file is loaded. Returns the number of programs written. */
uint32_t saved_write(const struct operation_list *list, struct buffer *out);

/* Fills an empty list, with its `basis`, or else with its `stale_reason` and no programs. `text` is followed
 * by BUFFER_PADDING zero bytes. */
bool saved_read(struct operation_list *list, struct str text, const char *file, struct diag *diag);

/* One program: its "text", and for each of its arrays a list that has a list of numbers for each item, as
 * planner/program_layout.h orders them. Reading returns one reference to a program that has passed
 * `program_check`, or NULL with `diag` filled. */
void program_json_write(const struct program *program, struct buffer *out);
struct program *program_json_read(const struct json_value *object, struct diag *diag);

#endif
