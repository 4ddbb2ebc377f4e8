/* Shorthand for the scripts of the executor's tests. */
#ifndef TESTS_UNIT_EXECUTOR_ANSWERS_H
#define TESTS_UNIT_EXECUTOR_ANSWERS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tests/unit/executor/script.h"

/* A row gives only the members that matter to it. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define DATA(members) "{'data':{" members "}}"
#define ENTITIES(list) DATA("'_entities':[" list "]")
#define WITH_ERRORS(data, errors) "{'data':" data ",'errors':[" errors "]}"
#define ENTITIES_WITH_ERRORS(list, errors) WITH_ERRORS("{'_entities':[" list "]}", errors)
#define BOOM(path) "{'message':'boom','path':[" path "],'locations':[{'line':1,'column':2}]}"
#define ITEM(id) "{'__typename':'Item','id':'" #id "'}"

#define ONE_ITEM DATA("'item':{'id':'1'}")
#define TWO_ITEMS DATA("'items':[{'id':'1'},{'id':'2'}]")
#define REPEATED_ITEMS DATA("'items':[{'id':'2'},{'id':'1'},null,{'id':'2'},{'id':'2'}]")

#define INVALID "RESPONSE_VALIDATION_FAILED"
#define MALFORMED "SUBREQUEST_MALFORMED_RESPONSE"
#define REDACTED "Subgraph errors redacted"

#endif
