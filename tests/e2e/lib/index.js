// The end-to-end harness. Whatever starts something takes the test's context `t` and is stopped when that
// test ends; subtests (`await t.test(...)`) share it.
//
//   test('joins two subgraphs', async (t) => {
//     const { router, subgraphs } = await startShop(t, { config: { supergraph: { introspection: true } } });
//     assert.deepEqual(await router.data('{ me { name } }'), { me: { name: 'Ada' } });
//     assert.equal(subgraphs.accounts.requests.length, 1);
//   });
//
// Run one file with `make e2e ONLY=word`, or with `ROUTER=build/sanitize/router node tests/e2e/AREA/NAME.test.js`.
export { defer } from './cleanup.js';
export { compose } from './compose.js';
export { Connection } from './connection.js';
export * as faults from './faults.js';
export { ROOT, tempFile, tempPath } from './files.js';
export { startGraph } from './graph.js';
export { freePort, holdPort } from './ports.js';
export { startRedis } from './redis.js';
export { chunked, httpRequest, postRequest, rawMessage } from './request.js';
export { runRouter, startRouter } from './router.js';
export { asSubgraph, startPuma, startStarman } from './servers.js';
export { SHOP, startShop } from './shop.js';
export { startSubgraph } from './subgraph.js';
export { eventually, sleep, within } from './time.js';

/** See event-subgraph.js, whose libraries take too long to load for the many tests that do not need them. */
export const startEventSubgraph = async (t, options) => (await import('./event-subgraph.js')).startEventSubgraph(t, options);
