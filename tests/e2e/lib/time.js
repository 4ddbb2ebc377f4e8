import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

// Only a hang takes this long, even under a sanitizer on a busy machine.
const PATIENCE_MS = 60_000;

/** Settles as `promise` does, or fails after `ms` and names `what` as the thing that did not happen. */
export async function within(what, promise, ms = PATIENCE_MS) {
  let timer;
  const expiry = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`gave up waiting for ${what}`)), ms);
  });
  try {
    return await Promise.race([promise, expiry]);
  } finally {
    clearTimeout(timer);
  }
}

/** Polls `probe` until it gives something truthy, and returns that. */
export async function eventually(what, probe, ms = PATIENCE_MS) {
  const end = performance.now() + ms;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (performance.now() > end) throw new Error(`gave up waiting for ${what}`);
    await sleep(10);
  }
}
