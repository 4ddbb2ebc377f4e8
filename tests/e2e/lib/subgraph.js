import { once } from 'node:events';
import http from 'node:http';
import { execute as executeDocument } from 'graphql';
import { defer } from './cleanup.js';
import { buildSubgraphSchema, readDocument } from './subgraph-schema.js';
import { eventually } from './time.js';

const answerCorrectly = async ({ execute, send }) => send(await execute());

/**
 * A mock subgraph: graphql-js behind an HTTP server.
 *
 * A behaviour (see faults.js) replaces the correct answer. It is a function of
 * `{ request, response, socket, execute, send }`: the entry of `requests`, Node's response and socket,
 * `execute()` for the correct result, and `send(body, status, headers)` for an object, text or bytes.
 */
class Subgraph {
  #schema;
  #server;
  #address;
  #scheme;
  #behaviour = answerCorrectly;
  #nextBehaviours = [];
  #sockets = new Set();
  #connectionNumbers = new Map();
  /** `{ query, variables, operationName, text, target, headers, rawHeaders, httpVersion, connection }` of each request. */
  requests = [];
  /** How many connections it has accepted; a request's `connection` counts from 1. */
  connections = 0;

  constructor({ sdl, resolvers, createServer, scheme = 'http', address = { host: '127.0.0.1', port: 0 } }) {
    this.sdl = sdl;
    this.#schema = buildSubgraphSchema(sdl, resolvers);
    this.#address = address;
    this.#scheme = scheme;
    const handler = (request, response) => this.#handle(request, response).catch(() => response.destroy());
    this.#server = createServer ? createServer(handler) : http.createServer({ keepAliveTimeout: 0 }, handler);
    this.#server.on('connection', (socket) => {
      this.#connectionNumbers.set(socket.remotePort ?? socket, ++this.connections);
      this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket)));
    });
  }

  get port() {
    return this.#address.port;
  }

  get url() {
    const { host, port, path } = this.#address;
    return path ? `unix://${path}` : `${this.#scheme}://${host.includes(':') ? `[${host}]` : host}:${port}/graphql`;
  }

  get openConnections() {
    return this.#sockets.size;
  }

  /** Sets the behaviour for all later requests; with no argument, the correct one. */
  behave(behaviour = answerCorrectly) {
    this.#behaviour = behaviour;
  }

  /** Queues behaviours for one request each. */
  behaveOnce(...behaviours) {
    this.#nextBehaviours.push(...behaviours);
  }

  /** Holds all answers back until the function that it returns is called. */
  hold() {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    this.behave((exchange) => released.then(() => answerCorrectly(exchange)));
    return release;
  }

  waitForRequests(count) {
    return eventually(`${count} subgraph requests`, () => this.requests.length >= count);
  }

  /** Forgets requests and behaviours. */
  reset() {
    this.requests = [];
    this.#nextBehaviours = [];
    this.behave();
  }

  /** After `close`, listens on the same address again. */
  async listen() {
    await once(this.#server.listen(this.#address), 'listening');
    if (!this.#address.path) this.#address = { ...this.#address, port: this.#server.address().port };
  }

  closeConnections() {
    for (const socket of this.#sockets) socket.destroy();
  }

  async close() {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.closeConnections();
    await closed;
  }

  async #handle(incoming, response) {
    const { url: target, headers, rawHeaders, httpVersion, socket } = incoming;
    const connection = this.#connectionNumbers.get(socket.remotePort ?? socket);
    const body = Buffer.concat(await incoming.toArray());
    const text = body.toString();
    const request = { ...parseOrNothing(text), body, text, target, headers, rawHeaders, httpVersion, connection };
    this.requests.push(request);

    const { query, variables: variableValues, operationName } = request;
    const execute = async () => {
      try {
        const { document, errors } = readDocument(this.#schema, query);
        if (errors.length > 0) return { errors };
        return executeDocument({ schema: this.#schema, document, variableValues, operationName, contextValue: request });
      } catch (error) {
        return { errors: [error] };
      }
    };
    const send = (value, status = 200, moreHeaders = {}) => {
      const bytes = typeof value === 'string' || Buffer.isBuffer(value) ? value : JSON.stringify(value);
      const defaults = { 'content-type': 'application/json', 'content-length': Buffer.byteLength(bytes) };
      response.writeHead(status, { ...defaults, ...moreHeaders }).end(bytes);
    };
    await (this.#nextBehaviours.shift() ?? this.#behaviour)({ request, response, socket, execute, send });
  }
}

function parseOrNothing(text) {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

/**
 * Starts a mock subgraph on a free port.
 *
 *   sdl           the subgraph's schema, with Federation's directives
 *   resolvers     `{ Type: { field(parent, args, request), __resolveReference(representation, request) } }`;
 *                 by default an entity is its representation; abstract values carry `__typename`
 *   address       `{ host, port }` or `{ path }`
 *   createServer  `(handler) => server`, with `scheme`, for TLS or HTTP/2
 */
export async function startSubgraph(t, options) {
  const subgraph = new Subgraph(options);
  await subgraph.listen();
  defer(t, () => subgraph.close());
  return subgraph;
}
