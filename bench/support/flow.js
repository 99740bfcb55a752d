import { setTimeout as sleep } from 'node:timers/promises';

export const range = (length) => Array.from({ length }, (_, index) => index);

/** Asks until the answer is truthy or the time is up, and gives the last answer. */
export async function poll(ask, seconds) {
  const deadline = Date.now() + seconds * 1000;
  for (;;) {
    const answer = await ask();
    if (answer || Date.now() > deadline) return answer;
    await sleep(100);
  }
}

/** Repeats a call for as long as it throws an error that is `retryable`, as a host would. */
export async function persist(call) {
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!error.retryable) throw error;
      await sleep(250);
    }
  }
}

/** Runs `work`, then whatever it has handed to `defer`, last first. */
export async function withCleanUp(work) {
  const deferred = [];
  try {
    return await work((step) => deferred.push(step));
  } finally {
    for (const step of deferred.reverse()) await step();
  }
}

/** Like `poll`, for what must come. */
export async function until(what, ask) {
  const answer = await poll(ask, 120);
  if (!answer) throw new Error(`Waited two minutes for ${what}.`);
  return answer;
}
