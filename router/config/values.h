/* The general types of settings, and the readers that other types are built from. */
#ifndef ROUTER_CONFIG_VALUES_H
#define ROUTER_CONFIG_VALUES_H

#include "router/config/setting.h"

extern const struct setting_type setting_boolean;  /* bool */
extern const struct setting_type setting_count;    /* an integer of 32 or 64 bits */
extern const struct setting_type setting_size;     /* the same, in bytes */
extern const struct setting_type setting_duration; /* the same, in milliseconds */
extern const struct setting_type setting_choice;   /* an enum */
extern const struct setting_type setting_string;   /* struct str */
extern const struct setting_type setting_strings;  /* struct config_strings */

#define SETTING_STRINGS_SCHEMA "{\"type\":\"array\",\"items\":{\"type\":\"string\"}}"

bool config_read_boolean(struct config_reader *reader, const struct config_node *node);

/* Expanded, and copied into the config's arena. */
struct str config_read_string(struct config_reader *reader, const struct config_node *node);
struct config_strings config_read_strings(struct config_reader *reader, const struct config_node *node);

#endif
