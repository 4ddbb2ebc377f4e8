// All that the page asks of the router.
import { mergePart } from './parts.js';

const ENDPOINT = location.origin + location.pathname;
const EXPOSE = 'apollo-expose-query-plan';
const JSON_TYPES = 'application/graphql-response+json, application/json';
const EVENT_TYPES = `multipart/mixed;subscriptionSpec=1.0, ${JSON_TYPES}`;
const DELIMITER = '\r\n--graphql';
const STATUS_TIMEOUT_MS = 10_000;

export const failure = (message) => ({ errors: [{ message }] });

/** As `JSON.parse`, but a number that is too large to be exact keeps its digits for `JSON.stringify`. */
export const parseJson = (text) =>
  JSON.parse(text, (key, value, { source } = {}) => (source && typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER ? JSON.rawJSON(source) : value));

function post({ params, headers: userHeaders, signal }, ownHeaders) {
  const headers = new Headers({ 'content-type': 'application/json', ...ownHeaders });
  for (const [name, value] of Object.entries(userHeaders ?? {})) headers.set(name, value);
  return fetch(ENDPOINT, { method: 'POST', headers, body: JSON.stringify(params), signal });
}

async function readJson(response) {
  const text = await response.text();
  try {
    return parseJson(text);
  } catch {
    return failure(`The response has status ${response.status}, and is not JSON: ${text.slice(0, 500)}`);
  }
}

const isMultipart = (response) => response.headers.get('content-type')?.startsWith('multipart/');

/** Not by meros, which would round large numbers. The router ends each part with its delimiter at once. */
async function* readParts(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const parts = (rest + chunk.value).split(DELIMITER);
    rest = parts.pop();
    for (const part of parts.filter(Boolean)) yield parseJson(part.slice(part.indexOf('\r\n\r\n')));
  }
}

/** `{ supergraph, plans, introspection }`, or else `{ problem }`. */
export async function askStatus() {
  try {
    const response = await fetch(`${ENDPOINT}?explorer=status`, { signal: AbortSignal.timeout(STATUS_TIMEOUT_MS) });
    if (response.ok) return await response.json();
    return { problem: response.status === 400 ? 'The router no longer serves the explorer' : `The router answers with status ${response.status}` };
  } catch {
    return { problem: 'The router is not answering' };
  }
}

/** With `--dev`, the answer's `extensions.subgraphs` says which subgraphs have each field. */
export const askSchema = (params, headers) => post({ params, headers }, { accept: JSON_TYPES, [EXPOSE]: 'subgraphs' }).then(readJson);

function takeTrace({ extensions, ...result }, update) {
  const { queryPlan, queryTrace, ...others } = extensions ?? {};
  if (queryPlan) update({ plan: queryPlan, trace: queryTrace });
  return Object.keys(others).length > 0 ? { ...result, extensions: others } : result;
}

// The next two take `{ params, headers, signal, showsPlans }`, and tell `update` of each change to the run.

export async function runOperation(job, update) {
  const response = await post(job, { accept: `multipart/mixed;deferSpec=20220824, ${JSON_TYPES}`, [EXPOSE]: 'true' });
  if (!isMultipart(response)) {
    update({ response: takeTrace(await readJson(response), update) });
    return;
  }
  const whole = {};
  for await (const part of readParts(response)) update({ response: { ...mergePart(whole, takeTrace(part, update)) } });
}

/** That is also how a subgraph refuses a subscription. */
export const hasOnlyErrors = (response) => Boolean(response?.errors) && Object.values(response.data ?? {}).every((value) => value === null);

/** Not over a WebSocket, on which a page can set no header. Events carry no plan, so that is asked for apart. */
export async function runSubscription(job, update) {
  if (job.showsPlans) {
    const response = await post(job, { accept: EVENT_TYPES, [EXPOSE]: 'dry-run' });
    // A router that has just been restarted without --dev has opened the stream instead.
    if (isMultipart(response)) await response.body.cancel();
    else takeTrace(await readJson(response), update);
  }
  const stream = await post(job, { accept: EVENT_TYPES });
  if (!isMultipart(stream)) {
    update({ response: await readJson(stream), plan: undefined });
    return;
  }
  let events = 0;
  for await (const { payload, errors } of readParts(stream)) {
    if (payload && (events > 0 || !hasOnlyErrors(payload))) events++;
    if (payload || errors) update({ response: payload ?? { errors }, events });
  }
}
