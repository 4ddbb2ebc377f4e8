// Joins the parts of a response with @defer (deferSpec=20220824).

const isObject = (value) => typeof value === 'object' && value !== null && !JSON.isRawJSON?.(value);
const own = (object, key) => (isObject(object) && Object.hasOwn(object, key) ? object[key] : undefined);

// An alias may be any name, `constructor` and `__proto__` too.
function merge(target, source) {
  for (const [key, value] of Object.entries(source)) {
    if (isObject(own(target, key)) && isObject(value)) merge(target[key], value);
    else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
  }
}

/** Adds `part` to `whole`, the response so far, and returns that. */
export function mergePart(whole, part) {
  if ('data' in part) whole.data ??= part.data;
  for (const { path, data, errors, extensions } of [part, ...(part.incremental ?? [])]) {
    const target = path?.reduce(own, whole.data);
    if (isObject(target) && data) merge(target, data);
    if (errors) whole.errors = [...(whole.errors ?? []), ...errors];
    if (extensions) whole.extensions = { ...whole.extensions, ...extensions };
  }
  return whole;
}
