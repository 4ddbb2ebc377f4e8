// A mock subgraph that also has subscriptions, by every protocol that Node's libraries speak, at its one URL.
//
//   const events = await startEventSubgraph(t, { sdl: 'type Query { a: Int } type Subscription { tick: Int }' });
//   const { router } = await startGraph(t, { events });
//   ...subscribe through the router...
//   await events.waitForSubscriptions(1);
//   events.publish({ tick: 1 });
import { EventEmitter, on } from 'node:events';
import http from 'node:http';
import { buffer } from 'node:stream/consumers';
import { execute, parse, subscribe } from 'graphql';
import { createHandler } from 'graphql-sse/lib/use/http';
import { useServer } from 'graphql-ws/lib/use/ws';
import { SubscriptionServer } from 'subscriptions-transport-ws';
import { WebSocketServer } from 'ws';
import { buildSubgraphSchema } from './subgraph-schema.js';
import { startSubgraph } from './subgraph.js';
import { eventually } from './time.js';

/** One open subscription: `{ field, args, protocol, target, headers, connectionParams, callback }`, and its controls. */
class Source {
  #emitter = new EventEmitter();
  #items = on(this.#emitter, 'item');
  #onEnd;

  constructor(facts, onEnd) {
    Object.assign(this, facts);
    this.#onEnd = onEnd;
  }

  /** `value` is that of the root field. An `Error` makes an event with a field error. */
  push(value) {
    this.#emitter.emit('item', { value: { [this.field]: value }, done: false });
  }

  complete() {
    this.#emitter.emit('item', { done: true });
  }

  async next() {
    const { value: [item] = [{ done: true }] } = await this.#items.next();
    if (item.done) this.#onEnd(this);
    return item;
  }

  async return() {
    this.#onEnd(this);
    await this.#items.return();
    return { done: true };
  }

  [Symbol.asyncIterator]() {
    return this;
  }
}

/** The subgraph's half of Apollo's HTTP callback protocol. */
async function serveCallbacks(schema, incoming, response) {
  const { query, variables, extensions } = JSON.parse(await buffer(incoming));
  const { callbackUrl, subscriptionId: id, verifier, heartbeatIntervalMs } = extensions.subscription;
  const post = async (action, more) => {
    const body = JSON.stringify({ kind: 'subscription', action, id, verifier, ...more });
    const answer = await fetch(callbackUrl, { method: 'POST', headers: { 'content-type': 'application/json' }, body }).catch(() => null);
    await answer?.arrayBuffer();
    return answer?.ok;
  };
  const callback = { ...extensions.subscription, stopHeartbeats: () => clearInterval(heartbeats) };
  const contextValue = { protocol: 'callback', target: incoming.url, headers: incoming.headers, callback };
  const results = (await post('check'))
    ? await subscribe({ schema, document: parse(query), variableValues: variables, contextValue })
    : { errors: [{ message: 'The check failed' }] };
  const beat = async () => (await post('check')) || results.return();
  const heartbeats = results.next && heartbeatIntervalMs > 0 && setInterval(beat, heartbeatIntervalMs).unref();
  response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(results.next ? { data: null } : results));
  if (!results.next) return;
  for await (const payload of results) {
    if (!(await post('next', { payload }))) break;
  }
  clearInterval(heartbeats);
  await post('complete');
}

function serveSockets(schema, server) {
  const facts = (protocol, { url, headers }, connectionParams) => ({ protocol, target: url, headers, connectionParams });
  const modern = new WebSocketServer({ noServer: true });
  const legacy = new WebSocketServer({ noServer: true });
  useServer({ schema, context: ({ extra, connectionParams }) => facts('graphql-transport-ws', extra.request, connectionParams) }, modern, 0);
  SubscriptionServer.create({ schema, execute, subscribe, onConnect: (params, _, { request }) => facts('graphql-ws', request, params) }, legacy);
  server.on('upgrade', (request, socket, head) => {
    const chosen = request.headers['sec-websocket-protocol'] === 'graphql-ws' ? legacy : modern;
    chosen.handleUpgrade(request, socket, head, (opened) => chosen.emit('connection', opened, request));
  });
}

/**
 * Takes the options of `startSubgraph`, and gives such a subgraph with these as well:
 *
 *   subscriptions            the open ones, each with `push(value)` and `complete()`; see `Source`
 *   subscriptionsOpened      how many there have been
 *   waitForSubscriptions(n)  until exactly so many are open; gives them
 *   publish({ field: value })  to all open ones of that field
 *
 * `onSubscribe(source)` may throw, to refuse a subscription.
 */
export async function startEventSubgraph(t, { onSubscribe, createServer = http.createServer, ...options }) {
  const schema = buildSubgraphSchema(options.sdl, options.resolvers);
  const serveEvents = createHandler({ schema, context: ({ raw: { url, headers } }) => ({ protocol: 'sse', target: url, headers }) });
  const subgraph = await startSubgraph(t, {
    ...options,
    createServer(serveQuery) {
      const server = createServer((request, response) => {
        const { accept = '' } = request.headers;
        if (accept.includes('callbackSpec=1.0')) serveCallbacks(schema, request, response).catch(() => response.destroy());
        else if (accept === 'text/event-stream') serveEvents(request, response).catch(() => response.destroy());
        else serveQuery(request, response);
      });
      server.keepAliveTimeout = 0;
      serveSockets(schema, server);
      return server;
    },
  });

  const forget = (source) => subgraph.subscriptions.includes(source) && subgraph.subscriptions.splice(subgraph.subscriptions.indexOf(source), 1);
  for (const [field, definition] of Object.entries(schema.getSubscriptionType().getFields())) {
    definition.subscribe = (_, args, context) => {
      const source = new Source({ field, args: { ...args }, ...context }, forget);
      onSubscribe?.(source);
      subgraph.subscriptions.push(source);
      subgraph.subscriptionsOpened++;
      return source;
    };
  }
  return Object.assign(subgraph, {
    subscriptions: [],
    subscriptionsOpened: 0,
    waitForSubscriptions: (count) =>
      eventually(`${count} subscriptions at the subgraph`, () => subgraph.subscriptions.length === count && [...subgraph.subscriptions]),
    publish(values) {
      for (const source of subgraph.subscriptions) {
        if (source.field in values) source.push(values[source.field]);
      }
    },
  });
}
