// Serves all subgraphs of a graph on one loopback port.
// Requests are held until none has arrived for a moment, then answered together, in a seeded order.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { parseStrictly } from '../../e2e/lib/json.js';
import { isObject } from '../json.js';
import { Random } from '../random.js';
import { rewriteUrls } from '../schema/supergraph.js';
import { executeOnSubgraph } from './execute.js';

const SETTLE_MS = 1;
const DROP_RATE = 0.35;

/** Says which case a fetch belongs to. The router may answer while fetches that an error made moot are under way. */
export const CASE_HEADER = 'x-case';

const pathOf = (name) => `/${encodeURIComponent(name)}`;

function readBody(request, bytes) {
  if (request.method !== 'POST') throw new Error(`method is ${request.method}, not POST`);
  if (!/^application\/json\b/i.test(request.headers['content-type'] ?? '')) throw new Error('content type is not application/json');
  const body = parseStrictly(bytes);
  if (!isObject(body) || typeof body.query !== 'string') throw new Error('body has no "query" string');
  return body;
}

export class SubgraphServer {
  #held = [];
  #timer;
  #cases = 0;

  static async start(graph) {
    const self = Object.assign(new SubgraphServer(), { graph });
    self.http = createServer({ keepAliveTimeout: 0, noDelay: true }, (request, response) => self.#hold(request, response));
    await once(self.http.listen(0, '127.0.0.1'), 'listening');
    self.origin = `http://127.0.0.1:${self.http.address().port}`;
    return self;
  }

  /** The supergraph with its URLs pointing here. */
  get sdl() {
    return rewriteUrls(this.graph.sdl, (name) => this.origin + pathOf(name));
  }

  /** Serves `world` from now on, and returns the trace that requests are recorded in. */
  begin(world) {
    for (const { response } of this.#held.splice(0)) response.destroy();
    this.trace = { id: String(++this.#cases), world, requests: [], violations: [], mutations: [], resolved: [], depth: 0, faultBehindInterfaceObject: false };
    return this.trace;
  }

  #flush() {
    clearTimeout(this.#timer);
    if (this.#held.length === 0) return;
    const { trace } = this;
    const { world } = trace;
    const wave = ++trace.depth;
    let mutationRequests = 0;
    const context = { world, trace, onMutation: () => mutationRequests++ };
    // The last to arrive runs first, which shows a request that was sent without waiting for an earlier one.
    const replies = this.#held.splice(0).reverse().map((held) => ({ response: held.response, ...this.#answer(held, wave, context) }));
    if (mutationRequests > 1) trace.violations.push('a mutation was sent before the previous one was answered');
    for (const { response, result } of new Random(world.name, wave).sample(replies)) {
      response.statusCode = world.has('raises') && result.data === null ? 400 : 200;
      response.setHeader('content-type', 'application/json');
      if (result) response.end(JSON.stringify(result));
      else response.destroy();
    }
  }

  stop() {
    clearTimeout(this.#timer);
    this.http.closeAllConnections();
    this.http.close();
  }

  async #hold(request, response) {
    const bytes = await request.toArray().then(Buffer.concat).catch(() => null);
    if (!bytes || request.headers[CASE_HEADER] !== this.trace.id) return void response.destroy();
    this.#held.push({ request, response, bytes });
    clearTimeout(this.#timer);
    const count = this.#held.length;
    // The second step lets requests that are already in the socket buffers join the wave.
    this.#timer = setTimeout(() => setImmediate(() => this.#held.length === count && this.#flush()), SETTLE_MS);
  }

  /** Gives the request's record, which has no `result` if the connection is to be dropped. */
  #answer({ request, bytes }, wave, context) {
    const { world } = context;
    const effectsBefore = world.effects.length;
    const subgraph = this.graph.subgraphs.find(({ name }) => pathOf(name) === request.url);
    const record = { wave, subgraph: subgraph?.name ?? request.url };
    context.trace.requests.push(record);
    try {
      if (!subgraph) throw new Error('no subgraph has this URL');
      record.body = readBody(request, bytes);
      record.result = executeOnSubgraph(subgraph, record.body, context);
    } catch (error) {
      context.trace.violations.push(`${record.subgraph}: bad request: ${error.message}`);
      record.body = { query: String(bytes) };
      record.result = { errors: [{ message: error.message }] };
    }
    if (world.has('drops') && world.effects.length > effectsBefore && new Random(world.seed, wave, record.subgraph).chance(DROP_RATE)) {
      world.shown.add('drops');
      delete record.result;
    }
    return record;
  }
}
