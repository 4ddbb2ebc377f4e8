// Works out what became of each fetch, from the plan, the trace and the response.
import { sum } from './format.js';

const VIOLATION = 'RESPONSE_VALIDATION_FAILED';

export const errorsOf = (response) => [response?.errors, response?.extensions?.valueCompletion].filter(Array.isArray).flat();

const keysOfTarget = ({ path }) => (path ? path.replaceAll('[]', '').split('.') : []);
const keysOfError = ({ path }) => (path ?? []).filter((key) => typeof key === 'string');

/** The fetch that brought a value which breaks the schema. The router finds those only as it writes the response. */
function culpritOf(error, fetches) {
  const [, type, name] = error.message.match(/(\w+)\.(\w+)\.$/) ?? [];
  const parent = keysOfError(error).slice(0, -1);
  const nearness = (fetch) => Math.max(-1, ...fetch.reasons.map((reason, index) => {
    const keys = keysOfTarget(reason);
    const isAbove = keys.every((key, at) => key === parent[at]);
    const hasField = reason.type === type && reason.fields.some((field) => field.name === name);
    if (hasField && ((isAbove && keys.length === parent.length) || fetch.targets[index].has_other_paths)) return Infinity;
    return isAbove && keys.length < parent.length && fetch.operation.split(/\W+/).includes(name) ? keys.length : -1;
  }));
  const ranks = fetches.map((fetch) => (fetch.requests.length > 0 ? nearness(fetch) : -1));
  const nearest = fetches.filter((_, index) => ranks[index] >= 0 && ranks[index] === Math.max(...ranks));
  return nearest.length === 1 ? nearest[0] : undefined;
}

/** An error under another root field cannot have cost the fetch its objects. */
const mayConcern = (fetch, error) => !error.path || fetch.reasons.some((reason, index) => fetch.targets[index].has_other_paths || keysOfTarget(reason)[0] === error.path[0]);

/** For a fetch without a request: `label` is for its box, and `text` for its row. */
function whyUnsent(fetch, all, trace, errors) {
  const withheld = trace.withheld?.find((each) => each.fetch === fetch.id);
  if (fetch.lookups.length > 0 && fetch.lookups.every(({ misses }) => misses === 0)) return { label: 'cached', text: 'Not sent: the cache had it all.' };
  if (withheld?.entities > 0 && withheld.reused_entities === withheld.entities) return { label: 'reused', text: 'Not sent: an earlier answer had it all.' };
  if (withheld && !withheld.lacked_inputs) {
    return { label: 'stopped', text: `The router ended this fetch without sending it.${errors.length > 0 ? ' See the response’s errors.' : ''}`, blocker: errors.length > 0 ? fetch : undefined };
  }
  const earlier = fetch.after.map((id) => all[id - 1]);
  const isMutation = fetch.operation.startsWith('mutation');
  const isConcerned = isMutation || withheld || errors.some((error) => mayConcern(fetch, error));
  const blocker = earlier.map((each) => (each.hasFailed || (each.errorCount > 0 && isConcerned) ? each : each.unsent?.blocker)).find(Boolean);
  if (!blocker && withheld) return { label: 'blocked', text: 'Blocked: the objects came without a key or a required field.', blocker: fetch };
  if (!blocker) {
    const types = [...new Set(fetch.reasons.map(({ type }) => type))].join(' or ');
    return isMutation ? { label: 'blocked', text: 'Not run: an earlier mutation field failed.' } : { label: 'not needed', text: `Not needed: there was no ${types} to look up.` };
  }
  const cause = blocker.unsent ? 'was not sent' : blocker.hasFailed ? 'failed' : 'had errors, and did not bring what this needs';
  return { label: 'blocked', text: `Blocked: fetch ${blocker.id} (${blocker.subgraph}) ${cause}.`, blocker };
}

/**
 * Gives `{ fetches, unusedFallbacks, errors, first }`. Fallbacks that a run did not need are not among the fetches.
 * `first` is the fetch to look at first: one that went wrong, or else the slowest on the critical path.
 */
export function reportOn(plan, trace, response) {
  const errors = errorsOf(response);
  const all = plan.fetches.map((fetch) => ({ ...fetch, requests: [], violations: [], lookups: (trace?.cache ?? []).filter((each) => each.fetch === fetch.id) }));
  for (const request of trace?.requests ?? []) all[request.fetch - 1].requests.push(request);
  for (const error of errors.filter(({ extensions }) => extensions?.code === VIOLATION)) culpritOf(error, all)?.violations.push(error);
  for (const fetch of all) {
    // What was rewritten and sent again is judged by how that ended.
    const last = fetch.requests.filter(({ rewritten }) => rewritten);
    fetch.hasFailed = (last.length > 0 ? last : fetch.requests).some(({ failed }) => failed);
    fetch.errorCount = sum(fetch.requests, ({ error_count }) => error_count) + fetch.violations.length;
    fetch.retries = sum(fetch.requests, ({ retries = 0, rewritten }) => retries + (rewritten ? 1 : 0));
    fetch.criticalTime = sum(fetch.requests, ({ critical, duration_us }) => (critical ? duration_us : 0));
    fetch.isCritical = fetch.requests.some(({ critical }) => critical);
    fetch.nPlusOne = fetch.requests.findLast(({ n_plus_one }) => n_plus_one)?.n_plus_one;
    if (trace && fetch.requests.length === 0) fetch.unsent = whyUnsent(fetch, all, trace, errors);
  }

  const unusedFallbacks = all.filter(({ rescues, unsent }) => rescues && ['blocked', 'not needed'].includes(unsent?.label));
  const isShown = (id) => !unusedFallbacks.includes(all[id - 1]);
  const fetches = all.filter(({ id }) => isShown(id));
  for (const fetch of fetches) fetch.after = fetch.after.filter(isShown);
  const [slowest] = fetches.filter(({ isCritical }) => isCritical).sort((a, b) => b.criticalTime - a.criticalTime);
  const first = fetches.find(({ hasFailed }) => hasFailed) ?? (errors.length > 0 && fetches.find(({ errorCount }) => errorCount > 0) || slowest);
  return { fetches, unusedFallbacks, errors, first };
}
