// A graph with something of every kind that usage counts, and ways to read a router's report.
import assert from 'node:assert/strict';
import { PROMETHEUS } from '../telemetry/metrics.js';

export const CONFIG = { telemetry: { usage: { enabled: true }, exporters: PROMETHEUS } };

export const SDL = `
  type Query { ticket(id: ID): Ticket, search(filter: Filter, in: [State!]): [Ticket], node: Node, count: Int, idle(limit: Int): Int }
  type Subscription { opened: Int }
  interface Node { id: ID! }
  type Ticket implements Node { id: ID!, title: String, subject: String @deprecated(reason: "Use title."), fax: String @deprecated }
  type Queue implements Node { id: ID!, size: Int }
  enum State { OPEN WAITING CLOSED }
  input Filter { text: String, owner: ID, page: Int }`;

const ticket = { __typename: 'Ticket', id: '1', title: 'Late', subject: 'Late' };
export const DESK = { sdl: SDL, resolvers: { Query: { ticket: () => ticket, search: () => [ticket], node: () => ticket, count: () => 1 } } };

export const from = (name, version) => ({ 'apollographql-client-name': name, ...(version && { 'apollographql-client-version': version }) });

export async function usageUrl(router) {
  return (await router.waitForLog(/Usage endpoint exposed at (http:[^"]+)"/))[1];
}

/** The report, with `text`, and `of(coordinate)` for one of its coordinates. */
export async function reportOf(router) {
  const response = await fetch(await usageUrl(router));
  assert.deepEqual([response.status, response.headers.get('content-type')], [200, 'application/json; charset=utf-8']);
  const text = await response.text();
  const report = JSON.parse(text);
  return { ...report, text, of: (wanted) => report.coordinates.find(({ coordinate }) => coordinate === wanted) };
}
