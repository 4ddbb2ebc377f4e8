// What request number N is, and how its answer is checked.
import assert from 'node:assert/strict';
import { Connection, httpRequest, postRequest, sleep } from '../e2e/lib/index.js';
import { execute } from './graph.js';
import { FAULTS } from './subgraphs.js';

const FAULT_NAMES = Object.keys(FAULTS);
const FIELDS = ['id', 'age', 'reviews { stars }', 'favorite { ... on Review { body } ... on User { id } }', 'n: name', 'r: reviews { author { name } }'];

const oneHop = (id) => ({ query: 'query($id: ID!) { user(id: $id) { id name age } }', variables: { id } });
const threeHops = (id) => ({ query: 'query Deep($id: ID!) { user(id: $id) { name reviews { body author { name } } } }', variables: { id } });
const unanswered = (id) => ({ query: 'query($id: ID!) { user(id: $id) { name mood } }', variables: { id } });

function assertAnswer(response, request) {
  const expected = JSON.stringify({ data: execute(request) });
  if (response.status !== 200 || response.text !== expected) assert.fail(`expected ${expected}, got ${response}`);
}

/** Turns a maker of requests into a kind of traffic whose answers must be exact. */
const exact = (make) => async (connection, number) => {
  const request = make(number);
  assertAnswer(await connection.exchange(postRequest(request)), request);
};

/** The same for answers that must hold the healthy subgraphs' data, and errors. */
const partial = (make) => async (connection, number) => {
  const request = make(number);
  const { data, errors } = (await connection.exchange(postRequest(request))).json;
  assert.deepEqual(data, execute(request));
  assert(errors.length > 0);
};

const distinct = exact((number) => {
  const fields = FIELDS.filter((_, index) => (number % 61) & (1 << index));
  return { query: `query Q${number} { user(id: ${number}) { a${number}: name ${fields.join(' ')} } }` };
});

const conditional = exact((number) => ({
  query: `query($id: ID!, $a: Boolean!, $b: Boolean!) { user(id: $id) { id age @include(if: $a) ...F @include(if: $b) } }
    fragment F on User { favorite { __typename ... on User { name } ... on Review { stars } } }`,
  variables: { id: number, a: number % 3 === 0, b: number % 7 < 3 },
}));

const list = exact((number) => ({
  query: 'query($from: Int!, $count: Int!) { users(from: $from, count: $count) { name reviews { stars author { age } } } }',
  variables: { from: number, count: number % 101 === 0 ? 1000 : number % 23 },
}));

const mutation = exact((number) => ({
  query: 'mutation($id: ID!, $name: String!) { rename(id: $id, name: $name) { name user { reviews { stars } } } }',
  variables: { id: number, name: `renamed ${number}` },
}));

const failing = partial((number) => ({
  query: 'query($id: ID!, $fault: String) { user(id: $id) { name reviews(fault: $fault) { body } } }',
  variables: { id: number, fault: `fault:${FAULT_NAMES[number % FAULT_NAMES.length]}` },
}));

async function get(connection, number) {
  const request = oneHop(number);
  const target = `/graphql?${new URLSearchParams({ query: request.query, variables: JSON.stringify(request.variables) })}`;
  assertAnswer(await connection.exchange(httpRequest('GET', target, { 'apollo-require-preflight': '1' })), request);
}

async function invalid(connection, number) {
  const [body, code] = [
    [{ query: `{ user(id: ${number}) {` }, 'GRAPHQL_PARSING_FAILED'],
    [{ query: `{ nothing${number} }` }, 'GRAPHQL_VALIDATION_FAILED'],
    [oneHop([number]), 'VALIDATION_INVALID_TYPE_VARIABLE'],
  ][number % 3];
  const { data, errors } = (await connection.exchange(postRequest(body))).json;
  assert.deepEqual([data, errors[0].extensions.code], [undefined, code]);
}

/** A client of its own that leaves inside its request, during a fetch, or without reading. */
async function vanishing(_, number, address) {
  const connection = await Connection.open(address);
  const bytes = postRequest(number % 3 === 0 ? unanswered(number) : threeHops(number));
  await connection.write(number % 3 === 1 ? bytes.subarray(0, number % bytes.length) : bytes);
  await sleep(1);
  if (number % 7 < 4) connection.reset();
  else connection.close();
}

/** Each kind of traffic, and how many of 1,000 requests it makes. */
export const MIX = {
  'one hop': [exact(oneHop), 520],
  'three hops': [exact(threeHops), 160],
  distinct: [distinct, 100],
  conditional: [conditional, 60],
  get: [get, 50],
  invalid: [invalid, 30],
  failing: [failing, 29],
  mutation: [mutation, 20],
  list: [list, 20],
  vanishing: [vanishing, 10],
  'timed out': [partial(unanswered), 1],
};

const SCHEDULE = Object.entries(MIX).flatMap(([name, [, share]]) => Array(share).fill(name));

/** 617 is coprime to 1,000, so each thousand has every slot once, well mixed. */
export const kindOf = (number) => SCHEDULE[(number * 617) % SCHEDULE.length];
