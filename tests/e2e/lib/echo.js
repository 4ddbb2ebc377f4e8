// A graph for tests of the server itself: `front` does what it is asked, and `back` is a second hop behind it.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { startGraph } from './graph.js';
import { postRequest } from './request.js';

const FRONT = {
  sdl: `
    scalar Json
    type Query { echo(text: String): String blob(length: Int!): String size(json: Json): Int item: Item items(count: Int!): [Item] }
    type Mutation { store(text: String): String }
    type Item @key(fields: "id") { id: ID! self: Item }`,
  resolvers: {
    Query: {
      echo: (_, { text }) => text,
      blob: (_, { length }) => 'b'.repeat(length),
      size: (_, { json }) => JSON.stringify(json).length,
      item: () => ({ id: '1' }),
      items: (_, { count }) => Array(count).fill({ id: '1' }),
    },
    Mutation: { store: (_, { text }) => text },
    Item: { self: (item) => item },
  },
};

const BACK = {
  sdl: `
    type Query { other: String }
    type Mutation { confirm: Boolean }
    type Item @key(fields: "id") { id: ID! detail(length: Int = 1): String }`,
  resolvers: {
    Query: { other: () => 'other' },
    Mutation: { confirm: () => true },
    Item: { detail: (_, { length }) => 'd'.repeat(length) },
  },
};

/** Takes the options of `startRouter`; gives `{ router, front, back, supergraph }`. */
export async function startEcho(t, options) {
  const { subgraphs, ...rest } = await startGraph(t, { front: FRONT, back: BACK }, options);
  return { ...rest, ...subgraphs };
}

export const TEXT = 'é € 😀';

export function echoBody(text = TEXT) {
  return JSON.stringify({ query: 'query($text: String) { echo(text: $text) }', variables: { text } });
}

export function echoRequest(text, headers) {
  return postRequest(echoBody(text), headers);
}

export function assertEcho(response, text = TEXT) {
  assert.deepEqual([response.status, response.json], [200, { data: { echo: text } }]);
}

/** A response with this status, no data, and a first error with this code and a matching message. */
export function assertRefusal(response, status, code, message = /./) {
  const { errors, ...rest } = response.json;
  assert.deepEqual([response.status, errors?.[0].extensions.code, rest], [status, code, {}], `${response}`);
  assert.match(errors[0].message, message);
}

export async function assertClosed(connection) {
  assert.equal((await connection.readToEnd()).toString(), '');
}

export function openFiles(router) {
  return readdirSync(`/proc/${router.child.pid}/fd`).length;
}

export function residentMegabytes(router) {
  return Number(readFileSync(`/proc/${router.child.pid}/status`, 'utf8').match(/VmRSS:\s*(\d+)/)[1]) / 1024;
}
