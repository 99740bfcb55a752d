const SIGNALS = ['SIGINT', 'SIGTERM'] as const;
/** For what a program does after `await worker.run()`. */
const LAST_WORDS_MS = 5000;

const workers = new Set<() => Promise<void>>();

/** Has SIGINT and SIGTERM call `stop`, until `ended` settles. A second signal acts as if no worker were there. */
export function stopOnSignal(stop: () => Promise<void>, ended: Promise<void>): void {
  // First in line, so that it still sees a listener that the program added with `once`.
  if (workers.size === 0) for (const signal of SIGNALS) process.prependListener(signal, stopAll);
  workers.add(stop);
  const forget = (): void => {
    workers.delete(stop);
    if (workers.size === 0) stopListening();
  };
  ended.then(forget, forget);
}

function stopAll(signal: NodeJS.Signals): void {
  stopListening();
  const wouldHaveEnded = process.listenerCount(signal) === 0;
  void Promise.all([...workers].map((stop) => stop())).then(() => {
    // The signal was only put off: a server in the same process must not keep that process alive.
    if (wouldHaveEnded) setTimeout(() => process.kill(process.pid, signal), LAST_WORDS_MS).unref();
  });
}

function stopListening(): void {
  for (const signal of SIGNALS) process.off(signal, stopAll);
}
