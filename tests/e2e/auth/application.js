// An application that says whose a session or an opaque token is.
import { startSubgraph } from '../lib/index.js';

/** A mock whose `sessions` maps the cookie `sid`, or a bearer token, to claims. `calls(id)` counts the questions about one. */
export async function startWhoami(t, options) {
  const server = await startSubgraph(t, { sdl: 'type Query { unused: Int }', ...options });
  const idOf = ({ headers }) => /sid=([^;]*)/.exec(headers.cookie ?? '')?.[1] ?? headers.authorization?.replace('Bearer ', '');
  const sessions = new Map();
  const answer = ({ request, response, send }) => {
    if (response.req.method !== 'GET') send('', 405);
    else if (sessions.has(idOf(request))) send(sessions.get(idOf(request)));
    else send('', 401);
  };
  server.behave(answer);
  let count = 0;
  return Object.assign(server, {
    sessions,
    answer,
    calls: (id) => server.requests.filter((request) => idOf(request) === id).length,
    /** Starts a session, and gives `{ id, headers }`. */
    signIn(claims) {
      const id = `s${++count}`;
      sessions.set(id, claims);
      return { id, headers: { cookie: `sid=${id}` } };
    },
  });
}
