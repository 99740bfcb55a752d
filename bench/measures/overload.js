/** A worker's peak memory with a heap of 256 MB, while one tenant overloads it and another is served. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'durable-delegate';
import pLimit from 'p-limit';
import { scopeOf } from '../contenders/contenders.js';
import { ANSWER } from '../contenders/workloads.js';
import { serveChatCompletions } from '../support/chat-completions.js';
import { startChild } from '../support/child.js';
import { range, until, withCleanUp } from '../support/flow.js';
import { millisecondsOf } from '../support/statistics.js';
import { figure, under } from './row.js';

const FLAT_PAGE = '<p>word</p>'.repeat(410_000);
const MODEL_MS = 2000;
const usage = { input_tokens: 100, output_tokens: 10 };

/** A task names the paths that its first step fetches. */
const SCENES = {
  '200 tasks of 500 KB': { tasks: 200, task: 'lorem ipsum '.repeat(41_667), requests: 200 },
  'four fetches of 4.5 MB': { tasks: 1, task: 'Fetch [/1] [/2] [/3] [/4].', requests: 2 },
};
const NEIGHBOUR = { task: 'Fetch [/small].', requests: 2 };

export async function overload({ rig }) {
  const data = {};
  for (const [name, scene] of Object.entries(SCENES)) data[name] = await play(await rig(), scene);
  const rows = Object.entries(data).flatMap(([name, { megabytes, neighbour_ms }]) => [
    under(`worker’s peak, ${name}`, megabytes, 'MB', 1000),
    figure('another tenant’s delegation meanwhile', neighbour_ms / 1000, 's'),
  ]);
  return { data, rows };
}

function play({ settings: { address, store } }, scene) {
  return withCleanUp(async (defer) => {
    const { requests, ...servers } = await serveWorld(defer);
    const where = { address, store, taskQueue: `overload-${randomUUID()}` };
    const delegates = await connect(where);
    defer(() => delegates.close());
    const chatOf = (tenantId) => delegates.scope({ ...scopeOf('chat'), tenantId });
    const start = async (tenantId, task) =>
      (await chatOf(tenantId).delegate({ target_agent_id: 'fetcher', task })).delegation_id;
    // The worker starts on the whole backlog, as it would after a crash.
    const ids = await pLimit(4).map(range(scene.tasks), () => start('greedy', scene.task));

    const worker = startChild(
      new URL('../contenders/small-worker.js', import.meta.url),
      { ...where, ...servers },
      { nodeFlags: ['--max-old-space-size=256'] },
    );
    defer(() => worker.kill());
    await worker.ready;
    async function finish(tenantId, ids) {
      const ended = await Promise.race([chatOf(tenantId).wait(ids), worker.exited.then(() => undefined)]);
      if (!ended) throw new Error(`The worker crashed.\n${worker.output()}`);
      const wrong = ended.find(({ result, progress }) => result !== ANSWER || progress.tool_errors > 0);
      if (wrong) throw new Error(`A run went wrong: ${wrong.error ?? 'a tool failed.'}`);
    }

    await until('the first model call', () => requests() > 0);
    const neighbour_ms = await millisecondsOf(async () =>
      finish('quiet', [await start('quiet', NEIGHBOUR.task)]),
    );
    await finish('greedy', ids);
    const repeated = requests() - scene.requests - NEIGHBOUR.requests;
    if (repeated !== 0) throw new Error(`${repeated} model calls were repeated.`);
    return { megabytes: (await worker.call('peakResidentBytes')) / 1e6, neighbour_ms };
  });
}

/** A web site, and a provider that is slow for a task that fetches nothing. */
async function serveWorld(defer) {
  const site = createServer(({ url }, response) =>
    response.writeHead(200, { 'content-type': 'text/html' }).end(url === '/small' ? 'Small.' : FLAT_PAGE),
  );
  await once(site.listen(0, '127.0.0.1'), 'listening');
  defer(() => site.close().closeAllConnections());
  const siteHost = `127.0.0.1:${site.address().port}`;

  let requests = 0;
  const provider = await serveChatCompletions(async ({ task, step }) => {
    requests += 1;
    const urls = [...task.matchAll(/\[(\/\w+)\]/g)].map(([, path]) => `http://${siteHost}${path}`);
    if (urls.length === 0) await sleep(MODEL_MS);
    if (urls.length === 0 || step > 1) return { text: ANSWER, usage };
    return { calls: urls.map((url) => ({ tool: 'WebFetch', args: { url } })), usage };
  });
  defer(() => provider.close());
  return { siteHost, providerUrl: provider.url, requests: () => requests };
}
