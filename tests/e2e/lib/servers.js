// Real Perl and Ruby application servers on free ports.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { defer } from './cleanup.js';
import { Client } from './client.js';
import { Child } from './process.js';
import { fetchSdl } from './service.js';

const HOST = '127.0.0.1';

/** The TCP port on which a process listens, or undefined. Starman does not say which one it was given. */
function listeningPort(pid) {
  try {
    const descriptors = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
    const sockets = readFileSync(`/proc/${pid}/net/tcp`, 'utf8').split('\n').map((line) => line.trim().split(/\s+/));
    const listener = sockets.find((row) => row[3] === '0A' && descriptors.includes(`socket:[${row[9]}]`));
    return listener && parseInt(listener[1].split(':')[1], 16);
  } catch {
    // A descriptor closed while the process was loading.
    return undefined;
  }
}

async function startServer(t, command, app, env) {
  const child = new Child([...command, resolve(app)], { env: { ...process.env, ...env }, cwd: dirname(resolve(app)) });
  const stop = () => {
    child.killGroup();
    return child.waitForExit();
  };
  defer(t, stop);
  const port = await child.waitUntil('a listening socket', () => listeningPort(child.pid));
  return Object.assign(new Client(), { address: { host: HOST, port }, child, stop });
}

/** Serves a .psgi file with Starman's defaults but for `args`; gives a `Client` with `child` and `stop`. */
export function startStarman(t, app, { args = [], env, port = 0 } = {}) {
  // Starman takes port 0 for "unset", but passes "00" on to the kernel.
  return startServer(t, ['starman', '--preload-app', '--listen', `${HOST}:${port || '00'}`, ...args], app, env);
}

/** The same for a rackup file and Puma. */
export function startPuma(t, app, { args = [], env, port = 0 } = {}) {
  return startServer(t, ['puma', '--environment', 'production', '--bind', `tcp://${HOST}:${port}`, ...args], app, env);
}

/** Adds `sdl` to a server that is a subgraph, so that `startGraph` and `compose` take it. */
export async function asSubgraph(starting) {
  const server = await starting;
  return Object.assign(server, { sdl: await fetchSdl(server.url) });
}
