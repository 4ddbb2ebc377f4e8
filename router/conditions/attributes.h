/* The `attributes` of Apollo Router's spans, events and instruments: OpenTelemetry's standard attributes,
 * which may have aliases, and names of the user's with selectors and conditions.
 *
 * Ownership: they live in the config's arena. Threads: immutable. Evaluating needs no guard. */
#ifndef ROUTER_CONDITIONS_ATTRIBUTES_H
#define ROUTER_CONDITIONS_ATTRIBUTES_H

#include "base/log.h"
#include "router/conditions/conditions.h"

enum { MAX_ATTRIBUTES = 64 }; /* in one mapping, with those that are implied */

struct attribute {
    struct str name;                   /* or its alias; a NUL follows it */
    struct str key;                    /* as the config has it */
    const struct selector *selector;   /* NULL if it is switched off */
    const struct condition *condition; /* may be NULL */
};

struct attributes {
    struct attribute *items;
    uint32_t count;
};

/* `default_attribute_requirement_level` */
enum requirement_level { REQUIRE_NONE, REQUIRE_REQUIRED, REQUIRE_RECOMMENDED };
#define REQUIREMENT_LEVELS "none|required|recommended"

/* Settings of these types fill a `struct attributes`. */
extern const struct setting_type setting_router_attributes, setting_supergraph_attributes;
extern const struct setting_type setting_subgraph_attributes;

/* For a setting's hook. `service` is one of enum service_scope, and `node` may be NULL. */
struct attributes attributes_compile(struct config_reader *reader, const struct config_node *node,
                                     unsigned service);

/* For a table's `finish`: adds the standard attributes that the level asks of a span, but for
 * those that the config mentions. No level implies one that could hold a variable or a literal. */
void attributes_imply(struct config_reader *reader, struct attributes *attributes, unsigned service,
                      enum requirement_level level);

/* Fills in those that have a value, and returns how many. `fields` has room for `attributes.count`. */
size_t attributes_evaluate(struct attributes attributes, const struct scope *scope, struct log_field *fields);

#endif
