import { expect, it, onTestFinished } from 'vitest';
import { start as startCommand } from '../cli/command.js';
import { folderWith } from '../support/folders.js';
import { agent, latch, setUp } from '../support/harness.js';
import { serve } from '../support/loopback-server.js';
import { startProviderServer, type WireReply, type WireRequest } from '../support/provider-server.js';
import { IS_FULL_SIZE } from '../support/sized.js';

const FLAT_PAGE = '<p>word</p>'.repeat(410_000);

/** `delegate worker` with a small heap, and a second tenant whose delegation fetches one small page. */
async function setUpSmallWorker(
  heapMegabytes: number,
  reply: (request: WireRequest, site: string) => WireReply | Promise<WireReply>,
  flags: string[] = [],
) {
  const site = await serve(({ url }, response) =>
    response.writeHead(200, { 'content-type': 'text/html' }).end(url === '/small' ? 'Small.' : FLAT_PAGE),
  );
  const asked = { neighbour: 0, others: 0 };
  const provider = await startProviderServer(
    (request) => {
      const isNeighbour = request.task.includes('neighbour');
      asked[isNeighbour ? 'neighbour' : 'others'] += 1;
      if (!isNeighbour) return reply(request, site.url);
      return request.step > 1 ? request.toolResults[0].text : { calls: [fetching(`${site.url}/small`)] };
    },
    { keepRequests: false },
  );
  onTestFinished(() => provider.close());
  const rig = await setUp([], {}, { worker: false });
  const config = JSON.stringify({
    providers: { local: { baseUrl: provider.url } },
    defaultModel: 'local/qwen3',
    agents: [agent('researcher', { tools: ['WebFetch'] })],
    webFetch: { allowHosts: [site.host] },
    store: rig.store,
  });
  const { address, taskQueue } = rig.where;
  const worker = startCommand(['worker', '--address', address, '--task-queue', taskQueue, ...flags], {
    cwd: folderWith({ 'delegate.config.json': config }),
    env: { NODE_OPTIONS: `--max-old-space-size=${heapMegabytes}` },
  });
  onTestFinished(() => void worker.child.kill('SIGKILL'));
  await expect.poll(() => worker.output.stdout).toContain('ready');
  const crashed = worker.ended.then(({ stderr }) => Promise.reject(new Error(`The worker ended. ${stderr}`)));
  crashed.catch(() => undefined);
  const unlessCrashed = <Value>(work: Promise<Value>) => Promise.race([work, crashed]);

  async function expectNeighbourServed() {
    const chat = rig.delegates.scope({ ...rig.scope, tenantId: `${rig.scope.tenantId}-neighbour` });
    const { delegation_id } = await chat.delegate({ target_agent_id: 'researcher', task: 'neighbour' });
    expect(await unlessCrashed(chat.wait([delegation_id]))).toMatchObject([
      { status: 'completed', result: expect.stringContaining('Small.') },
    ]);
    expect([asked.neighbour, site.requests.filter((path) => path === '/small').length]).toEqual([2, 1]);
  }
  return { ...rig, site, asked, unlessCrashed, expectNeighbourServed };
}

const fetching = (url: string) => ({ tool: 'WebFetch', args: { url } });

it.runIf(IS_FULL_SIZE)(
  'takes no more large tasks than its heap holds, serves another tenant meanwhile, and completes them all',
  async () => {
    const TASKS = 40;
    const answer = latch<string>();
    const { start, chat, asked, unlessCrashed, expectNeighbourServed } = await setUpSmallWorker(
      160,
      () => answer.opened,
    );
    // One character outside Latin-1 makes the whole text take two bytes for each.
    const task = `€${'lorem ipsum '.repeat(41_600)}`;
    const ids: string[] = [];
    while (ids.length < TASKS) ids.push(await start({ task }));

    await expectNeighbourServed();
    expect(asked.others).toBeLessThan(TASKS / 2);

    answer.open('Done.');
    const ended = await unlessCrashed(chat.wait(ids));
    expect(ended.map(({ status }) => status)).toEqual(ids.map(() => 'completed'));
    expect(asked.others).toBe(TASKS);
  },
);

it.runIf(IS_FULL_SIZE)('serves another tenant beside four fetches of a flat page of 4.5 MB', async () => {
  const { start, finished, site, unlessCrashed, expectNeighbourServed } = await setUpSmallWorker(
    256,
    ({ step }, url) => (step > 1 ? 'Done.' : { calls: [1, 2, 3, 4].map((n) => fetching(`${url}/${n}`)) }),
  );
  const id = await start();
  await expect.poll(() => site.requests).toHaveLength(4);

  await expectNeighbourServed();
  expect(await unlessCrashed(finished(id))).toMatchObject({
    status: 'completed',
    progress: { tool_errors: 0 },
  });
  expect(site.requests).toHaveLength(5);
});

it('runs as many calls at once as --max-concurrent-calls says', async () => {
  const { start, asked, expectNeighbourServed } = await setUpSmallWorker(256, () => ({ fault: 'silence' }), [
    '--max-concurrent-calls',
    '2',
  ]);
  await Promise.all([start(), start(), start()]);
  await expect.poll(() => asked.others).toBe(2);
  await expectNeighbourServed();
  expect(asked.others).toBe(2);
});
