import { joinParent } from '../support/child.js';

/** The life of a contender's worker. `create` gets the settings, and gives a worker with `run`. */
export async function runWorkerProcess(create, methods = {}) {
  const { settings, callParent } = joinParent({
    ...methods,
    cpuUsage: () => process.cpuUsage(),
    residentBytes() {
      globalThis.gc();
      return process.memoryUsage.rss();
    },
  });
  const running = (await create(settings)).run();
  await callParent('ready');
  await running;
  process.exit();
}
