// A mock of Hive's CDN and of its usage API.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { parse } from 'graphql';
import { defer, eventually } from '../lib/index.js';
import { sha256 } from '../lib/persisted.js';

export const KEY = 'hv2-cdn-secret';
export const TOKEN = 'hvo1/usage-secret';
export const TARGET = 'acme/shop/production';
const ARTIFACTS = '/artifacts/v1/target';

const string = (value) => assert.equal(typeof value, 'string');
const boolean = (value) => assert.equal(typeof value, 'boolean');
const integer = (least, most = 2 ** 63) => (value) => assert(Number.isInteger(value) && value >= least && value <= most, `${value} is out of range`);
const list = (item, least = 0) => (value) => {
  assert(Array.isArray(value) && value.length >= least, `expected a list of at least ${least}`);
  value.forEach((each) => item(each));
};
const object = (required, optional) => (value) => {
  const members = { ...required, ...optional };
  for (const name of Object.keys(required)) assert(name in value, `${name} is missing`);
  for (const [name, member] of Object.entries(value)) (members[name] ?? assert.fail(`${name} is unknown`))(member);
};

const record = object({ operation: (text) => parse(text), fields: list(string, 1) }, { operationName: string });
const use = { timestamp: integer(1e12), operationMapKey: string };
const metadata = object({}, { client: object({ name: string, version: string }) });
const execution = object({ ok: boolean, duration: integer(0), errorsTotal: integer(0, 65535) });
const persistedDocumentHash = (id) => assert.match(id, /^[\w-]{1,64}~[\w.-]{1,64}~\w{1,128}$/);
const reportShape = object(
  { size: integer(1), map: (map) => Object.values(map).forEach((each) => record(each)) },
  { operations: list(object({ ...use, execution }, { metadata, persistedDocumentHash })), subscriptionOperations: list(object(use, { metadata })) },
);

/** Throws unless Hive would take all of the report. Gives its items, each with the members of its record. */
function readReport(text) {
  assert(Buffer.byteLength(text) <= 15e6, 'the report is too large');
  const report = JSON.parse(text);
  reportShape(report);
  const items = [...(report.operations ?? []), ...(report.subscriptionOperations ?? [])];
  assert.equal(report.size, items.length);
  assert.deepEqual(new Set(items.map((item) => item.operationMapKey)), new Set(Object.keys(report.map)));
  return items.map((item) => ({ ...item, ...report.map[item.operationMapKey] }));
}

class Registry {
  supergraph;
  /** By APP~VERSION~HASH. */
  documents = {};
  /** `{ target, headers, body, status }` of each request. */
  requests = [];
  /** The bodies of the reports that it has accepted. */
  reports = [];
  connections = 0;
  /** If set, it answers in place of the registry: a function of the response, and of one that answers as usual. */
  behaviour;
  #read = [];
  #itemsTaken = 0;

  constructor(tls) {
    const handle = (request, response) => this.#handle(request, response).catch(() => response.destroy());
    this.server = tls ? https.createServer(tls, handle) : http.createServer(handle);
    this.server.keepAliveTimeout = 0;
    this.server.on('connection', () => this.connections++);
    this.scheme = tls ? 'https' : 'http';
  }

  get origin() {
    return `${this.scheme}://127.0.0.1:${this.server.address().port}`;
  }

  get endpoint() {
    return `${this.origin}${ARTIFACTS}`;
  }

  /** How often a document has been asked for. */
  asked(id) {
    return this.requests.filter(({ target }) => target === `${ARTIFACTS}/apps/${id.replaceAll('~', '/')}`).length;
  }

  get items() {
    this.#read.push(...this.reports.slice(this.#read.length).map(readReport));
    return this.#read.flat();
  }

  /** Waits for `count` items, and gives all that have come since the last call, oldest first. */
  async takeItems(count) {
    await eventually(`${count} reported operations`, () => this.items.length >= this.#itemsTaken + count);
    const items = this.items.slice(this.#itemsTaken);
    this.#itemsTaken += items.length;
    return items;
  }

  async #handle(request, response) {
    const entry = { target: request.url, headers: request.headers, body: await readText(request) };
    this.requests.push(entry);
    const answer = () => {
      const [status, body, headers] = request.method === 'POST' ? this.#takeReport(entry) : this.#serve(entry);
      entry.status = status;
      response.writeHead(status, headers).end(body);
    };
    await (this.behaviour ? this.behaviour(response, answer) : answer());
  }

  #takeReport({ headers, body }) {
    if (!headers.authorization?.startsWith('Bearer ')) return [401];
    if (headers['x-usage-api-version'] !== '2' || headers['content-type'] !== 'application/json') return [400];
    this.reports.push(body);
    return [200, '{}'];
  }

  #serve({ target, headers }) {
    if (headers['x-hive-cdn-key'] !== KEY) return [403, `${headers['x-hive-cdn-key']} is not a key`];
    const [, app, version, hash] = target.match(`^${ARTIFACTS}/apps/([^/]+)/([^/]+)/([^/]+)$`) ?? [];
    const text = target === `${ARTIFACTS}/supergraph` ? this.supergraph : this.documents[`${app}~${version}~${hash}`];
    if (text === undefined) return [404, 'Not found.'];
    const etag = `"${sha256(text)}"`;
    return headers['if-none-match'] === etag ? [304] : [200, text, { etag, 'content-type': 'text/plain' }];
  }
}

/** `tls` is `{ key, cert }`. */
export async function startRegistry(t, { tls, ...content } = {}) {
  const registry = Object.assign(new Registry(tls), content);
  await once(registry.server.listen(0, '127.0.0.1'), 'listening');
  defer(t, () => {
    registry.server.closeAllConnections();
    registry.server.close();
  });
  return registry;
}

export const answering = (status, body, headers) => (response) => response.writeHead(status, headers).end(body);

/** Keeps the registry from answering until the function that it gives is called. */
export function hold(registry) {
  const held = [];
  registry.behaviour = (_, answer) => held.push(answer);
  return () => {
    registry.behaviour = undefined;
    held.splice(0).forEach((answer) => answer());
  };
}
