import assert from 'node:assert/strict';
import { Connection } from './connection.js';
import { httpRequest, postRequest } from './request.js';

/** Talks to a GraphQL server. Each call but `connect` uses a connection of its own and gives a `Response`. */
export class Client {
  #connections = [];
  /** `{ host, port }` or `{ path }`. */
  address;

  get port() {
    return this.address.port;
  }

  get url() {
    const { host, port } = this.address;
    return `http://${host.includes(':') ? `[${host}]` : host}:${port}/graphql`;
  }

  /** A `Connection` that lasts until the server is stopped. */
  async connect() {
    const connection = await Connection.open(this.address);
    this.#connections.push(connection);
    return connection;
  }

  dropConnections() {
    for (const connection of this.#connections.splice(0)) connection.close();
  }

  exchange(bytes) {
    return Connection.exchange(this.address, bytes);
  }

  get(target, headers) {
    return this.exchange(httpRequest('GET', target, headers));
  }

  /** POSTs a request object, or a body given as text or bytes. */
  post(request, headers, target) {
    return this.exchange(postRequest(request, headers, target));
  }

  /** The parsed response to an operation. */
  async query(query, variables, headers) {
    return (await this.post({ query, variables }, headers)).json;
  }

  /** The data of an operation that must succeed. */
  async data(query, variables, headers) {
    const response = await this.post({ query, variables }, headers);
    const { data, errors } = response.json;
    assert(response.status === 200 && !errors, `expected data and no errors, got ${response}`);
    return data;
  }
}
