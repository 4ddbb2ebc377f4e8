#include "schema/coercion.h"
