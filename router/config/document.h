/* Reads YAML into a tree, with anchors and merge keys resolved and duplicate keys refused. */
#ifndef ROUTER_CONFIG_DOCUMENT_H
#define ROUTER_CONFIG_DOCUMENT_H

#include "router/config/reader.h"

/* The tree lives in the reader's scratch arena. Text without a document gives a null node. */
const struct config_node *config_parse_document(struct config_reader *reader, struct str yaml);

#endif
