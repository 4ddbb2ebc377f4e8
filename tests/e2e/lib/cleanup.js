const pending = new WeakMap();

/** Runs `cleanup` when the test ends. Cleanups run side by side, and one that fails skips no other. */
export function defer(t, cleanup) {
  if (!pending.has(t)) {
    pending.set(t, []);
    t.after(async () => {
      const outcomes = await Promise.allSettled(pending.get(t).map(async (run) => run()));
      const failure = outcomes.find(({ status }) => status === 'rejected');
      if (failure) throw failure.reason;
    });
  }
  pending.get(t).push(cleanup);
}

/** Runs `work(t)` and then its cleanups without the test runner, which tracks every promise and slows a long run. */
export async function outsideTest(work) {
  let cleanUp;
  try {
    return await work({ after: (hook) => (cleanUp = hook) });
  } finally {
    await cleanUp?.();
  }
}
