// A coprocessor that echoes each call, as most do, after a test's function for its stage has changed it.
import { startSubgraph } from '../lib/index.js';

/**
 * Gives a mock server with `on({ STAGE(call) })`, which also forgets earlier calls, and `calls(stage)`. A function changes the call in
 * place, or returns the members to reply with in its place. `options` are those of `startSubgraph`.
 */
export async function startCoprocessor(t, options) {
  const server = await startSubgraph(t, { sdl: 'type Query { unused: Int }', ...options });
  server.on = (handlers = {}) => {
    server.reset();
    server.behave(async ({ request, send }) => {
      const call = JSON.parse(request.text);
      const reply = await handlers[call.stage]?.(call);
      send(reply ? { version: 1, stage: call.stage, control: call.control, ...reply } : call);
    });
  };
  server.calls = (stage) => server.requests.map(({ text }) => JSON.parse(text)).filter((call) => !stage || call.stage === stage);
  server.on();
  return server;
}

const COMMON = { headers: true, body: true, context: 'all' };
const BACK = { ...COMMON, status_code: true };
const NAMED = { service_name: true, subgraph_request_id: true };

export const EVERYTHING = {
  router: { request: { ...COMMON, path: true, sdl: true }, response: BACK },
  supergraph: { request: COMMON, response: BACK },
  execution: { request: { ...COMMON, query_plan: true }, response: BACK },
  subgraph: { all: { request: { ...COMMON, ...NAMED, uri: true }, response: { ...BACK, ...NAMED } } },
};

export const setting = (entries) => () => ({ context: { entries } });
