import { once } from 'node:events';
import { createServer } from 'node:net';
import { defer } from './cleanup.js';

/** Listens below the range from which the kernel hands out ports, so that a port stays free once released. */
export async function holdPort(t) {
  for (;;) {
    const server = createServer((socket) => socket.destroy());
    const port = 10_000 + Math.floor(Math.random() * 20_000);
    if (await once(server.listen(port, '127.0.0.1'), 'listening').catch(() => false)) {
      const release = () => new Promise((resolve) => server.close(resolve));
      defer(t, release);
      return { port, release };
    }
  }
}

/** A port that is free, and stays so. */
export async function freePort(t) {
  const { port, release } = await holdPort(t);
  await release();
  return port;
}
